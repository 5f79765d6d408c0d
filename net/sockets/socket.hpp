#pragma once

#include <netinet/in.h>

#include <cstddef>
#include <span>
#include <string>
#include <utility>

namespace ringfault {

// IPv4 or IPv6. It can be sent to another host as it is.
class SocketAddress {
 public:
  // Prefers IPv4. A name that is not known is a RunError.
  static SocketAddress resolve(const std::string& host, int port);

  int port() const;
  SocketAddress with_port(int port) const;
  // Every interface of this host, in the same family.
  SocketAddress any() const;
  bool is_loopback() const;

 private:
  friend class Socket;

  int family() const { return storage_.v4.sin_family; }

  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr raw;
  } storage_{};
};

// A TCP socket on which no call blocks. One whose other end is gone closes itself.
class Socket {
 public:
  Socket() = default;
  static Socket listen(const SocketAddress& address);
  // Returns at once. Sending makes no progress until the connection stands.
  static Socket connect(const SocketAddress& address);

  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept;
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  bool is_open() const { return descriptor_ >= 0; }
  // Whether the other end is gone, and all that it sent has been read.
  bool has_ended() const;
  SocketAddress own_address() const;
  SocketAddress peer_address() const;

  // Not open if nobody is calling.
  Socket accept() const;
  // Each moves what it can, and returns how many bytes that was.
  std::size_t send(std::span<const std::byte> bytes);
  std::size_t receive(std::span<std::byte> bytes);

 private:
  explicit Socket(int descriptor);
  static Socket create(int family);
  std::size_t progress_of(long result);

  int descriptor_ = -1;
};

}  // namespace ringfault
