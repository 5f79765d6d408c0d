#pragma once

#include <array>
#include <cstdint>

#include "ringfault/net/sockets/socket.hpp"

namespace ringfault {

// What a connection between two processes begins with. One byte answers it.
struct Handshake {
  enum class Purpose : std::uint32_t { join, data, roll_call, end_job };

  std::uint64_t job = 0;
  Purpose purpose = Purpose::join;
  std::int32_t from = 0;
  // Where the caller listens.
  std::int64_t port = 0;
  // For end_job.
  std::array<char, 1000> message{};
};

// A connection whose handshake is under way, at either end.
struct PendingConnection {
  Socket socket;
  Handshake handshake;
  std::size_t moved = 0;
  bool answered = false;

  // The caller's part. True once it is answered or has failed.
  bool send_handshake() {
    moved += socket.send(std::as_bytes(std::span(&handshake, 1)).subspan(moved));
    std::byte answer{};
    answered = answered || (moved == sizeof handshake && socket.receive({&answer, 1}) == 1);
    return answered || !socket.is_open();
  }

  // The listener's side. True once the whole handshake has arrived.
  bool receive_handshake() {
    moved += socket.receive(std::as_writable_bytes(std::span(&handshake, 1)).subspan(moved));
    return moved == sizeof handshake;
  }

  void answer() { socket.send(std::array{std::byte{1}}); }
};

}  // namespace ringfault
