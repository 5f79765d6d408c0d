#include "ringfault/net/sockets/socket.hpp"

#include <boost/asio/io_context.hpp>
#include <fmt/core.h>

#include "ringfault/core/error.hpp"

namespace ringfault {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

asio::io_context& io_context() {
  static asio::io_context context;
  return context;
}

bool is_failure(const error_code& error) {
  return error && error != asio::error::would_block && error != asio::error::interrupted;
}

}  // namespace

SocketAddress resolve_host(const std::string& host, int port) {
  error_code error;
  for (const tcp family : {tcp::v4(), tcp::v6()}) {
    const auto found =
        tcp::resolver(io_context())
            .resolve(family, host, std::to_string(port), tcp::resolver::numeric_service, error);
    if (!error) return *found.begin();
  }
  throw RunError(fmt::format("cannot find the host '{}': {}", host, error.message()));
}

Socket::Socket() : socket_(io_context()) {}

// A failure shows in the first send, so the handler has nothing to do.
Socket Socket::connect(const SocketAddress& address) {
  Socket socket;
  socket.socket_.async_connect(address, [](const error_code& /*error*/) {});
  socket.set_options();
  io_context().restart();
  io_context().poll();
  return socket;
}

void Socket::set_options() {
  error_code error;
  socket_.non_blocking(true, error);
  if (!error) socket_.set_option(tcp::no_delay(true), error);
  close_on_failure(error);
}

void Socket::close_on_failure(const error_code& error) {
  error_code ignored;
  if (is_failure(error)) socket_.close(ignored);
}

bool Socket::has_ended() {
  char next = 0;
  error_code error;
  socket_.receive(asio::buffer(&next, 1), tcp::socket::message_peek, error);
  return is_failure(error);
}

asio::ip::address Socket::peer() const {
  error_code gone;
  return socket_.remote_endpoint(gone).address();
}

std::size_t Socket::send(std::span<const std::byte> bytes) {
  error_code error;
  const std::size_t sent = socket_.write_some(asio::buffer(bytes.data(), bytes.size()), error);
  close_on_failure(error);
  return sent;
}

std::size_t Socket::receive(std::span<std::byte> bytes) {
  error_code error;
  const std::size_t received = socket_.read_some(asio::buffer(bytes.data(), bytes.size()), error);
  close_on_failure(error);
  return received;
}

Listener::Listener() : acceptor_(io_context()) {}

void Listener::listen(const SocketAddress& address) {
  try {
    acceptor_ = tcp::acceptor(io_context(), address);
    acceptor_.non_blocking(true);
  } catch (const boost::system::system_error& error) {
    throw RunError(fmt::format("port {}: cannot listen: {}; RINGFAULT_PORT chooses another",
                               address.port(), error.code().message()));
  }
}

Socket Listener::accept() {
  Socket socket;
  error_code nobody;
  acceptor_.accept(socket.socket_, nobody);
  if (socket.is_open()) socket.set_options();
  return socket;
}

}  // namespace ringfault
