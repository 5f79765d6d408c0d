#include "ringfault/net/sockets/socket.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"

namespace ringfault {

SocketAddress SocketAddress::resolve(const std::string& host, int port) {
  int status = 0;
  for (const int family : {AF_INET, AF_INET6}) {
    const addrinfo wanted{.ai_family = family, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    status = getaddrinfo(host.c_str(), nullptr, &wanted, &found);
    if (status != 0) continue;
    SocketAddress address;
    std::memcpy(&address.storage_, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return address.with_port(port);
  }
  throw RunError(fmt::format("cannot find the host '{}': {}", host, gai_strerror(status)));
}

// Both families keep the port in the same place.
int SocketAddress::port() const {
  return ntohs(storage_.v4.sin_port);
}

SocketAddress SocketAddress::with_port(int port) const {
  SocketAddress address = *this;
  address.storage_.v4.sin_port = htons(port);
  return address;
}

SocketAddress SocketAddress::any() const {
  SocketAddress address;
  address.storage_.v4.sin_family = family();
  return address.with_port(port());
}

bool SocketAddress::is_loopback() const {
  if (family() == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&storage_.v6.sin6_addr);
  return ntohl(storage_.v4.sin_addr.s_addr) >> 24U == IN_LOOPBACKNET;
}

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  const int on = 1;
  setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(descriptor_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
}

Socket Socket::create(int family) {
  const int descriptor = ::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor < 0) throw RunError(system_failure("TCP", "make a socket"));
  return Socket(descriptor);
}

Socket Socket::listen(const SocketAddress& address) {
  Socket socket = create(address.family());
  if (bind(socket.descriptor_, &address.storage_.raw, sizeof address.storage_) != 0 ||
      ::listen(socket.descriptor_, SOMAXCONN) != 0) {
    throw RunError(system_failure(fmt::format("port {}", address.port()), "listen") +
                   "; RINGFAULT_PORT chooses another");
  }
  return socket;
}

Socket Socket::connect(const SocketAddress& address) {
  Socket socket = create(address.family());
  if (::connect(socket.descriptor_, &address.storage_.raw, sizeof address.storage_) != 0 &&
      errno != EINPROGRESS) {
    return {};
  }
  return socket;
}

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Socket::~Socket() {
  if (is_open()) close(descriptor_);
}

bool Socket::has_ended() const {
  char next = 0;
  const long result = recv(descriptor_, &next, 1, MSG_PEEK);
  return result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR);
}

SocketAddress Socket::own_address() const {
  SocketAddress address;
  socklen_t size = sizeof address.storage_;
  getsockname(descriptor_, &address.storage_.raw, &size);
  return address;
}

SocketAddress Socket::peer_address() const {
  SocketAddress address;
  socklen_t size = sizeof address.storage_;
  getpeername(descriptor_, &address.storage_.raw, &size);
  return address;
}

Socket Socket::accept() const {
  const int descriptor = accept4(descriptor_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  return descriptor < 0 ? Socket() : Socket(descriptor);
}

std::size_t Socket::send(std::span<const std::byte> bytes) {
  if (!is_open() || bytes.empty()) return 0;
  return progress_of(::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

std::size_t Socket::receive(std::span<std::byte> bytes) {
  if (!is_open() || bytes.empty()) return 0;
  return progress_of(recv(descriptor_, bytes.data(), bytes.size(), 0));
}

std::size_t Socket::progress_of(long result) {
  if (result > 0) return result;
  if (result == 0 || (errno != EAGAIN && errno != EINTR)) close(std::exchange(descriptor_, -1));
  return 0;
}

}  // namespace ringfault
