#pragma once

#include <boost/asio/ip/tcp.hpp>

#include <span>
#include <string>

namespace ringfault {

// IPv4 or IPv6. Its bytes can be sent to another host as they are.
using SocketAddress = boost::asio::ip::tcp::endpoint;

// Prefers IPv4. A name that is not known is a RunError.
SocketAddress resolve_host(const std::string& host, int port);

// A TCP connection on which no call blocks. It closes itself when its other end is gone.
class Socket {
 public:
  Socket();
  // Returns at once. Sending makes no progress until the connection stands.
  static Socket connect(const SocketAddress& address);

  bool is_open() const { return socket_.is_open(); }
  // Whether the other end is gone, and all that it sent has been read.
  bool has_ended();
  boost::asio::ip::address peer() const;

  // Each moves what it can, and returns how many bytes that was.
  std::size_t send(std::span<const std::byte> bytes);
  std::size_t receive(std::span<std::byte> bytes);

 private:
  friend class Listener;

  void set_options();
  void close_on_failure(const boost::system::error_code& error);

  boost::asio::ip::tcp::socket socket_;
};

class Listener {
 public:
  Listener();

  // Throws RunError.
  void listen(const SocketAddress& address);
  int port() const { return acceptor_.local_endpoint().port(); }
  // The socket is not open if nobody is calling.
  Socket accept();

 private:
  boost::asio::ip::tcp::acceptor acceptor_;
};

}  // namespace ringfault
