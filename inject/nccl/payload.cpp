#include "ringfault/inject/nccl/payload.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace ringfault::nccl {
namespace {

// NCCL does not tell a plug-in each message's protocol. A flag counts the messages of its
// connection, so it is the same in every line, and smaller than the bits of any usual float. Other
// data that looks like this is still struck, only at other elements.
template <class Flag>
bool has_flags(std::span<const std::byte> message, std::size_t line) {
  constexpr Flag kLargest = Flag{1} << (sizeof(Flag) == 4 ? 29 : 40);
  if (message.empty() || message.size() % std::max<std::size_t>(line, 16) != 0) return false;
  const auto flag_before = [&](std::size_t end) {
    Flag flag = 0;
    std::memcpy(&flag, &message[end - sizeof flag], sizeof flag);
    return flag;
  };
  const Flag first = flag_before(line);
  for (std::size_t end = line; end <= message.size(); end += line) {
    if (flag_before(end) != first) return false;
  }
  return first > 0 && first < kLargest;
}

}  // namespace

Payload::Payload(std::span<std::byte> message)
    : message_(message), line_(message.size()), data_(message.size()) {
  if (has_flags<std::uint32_t>(message, 8)) {
    line_ = 8;
    data_ = 4;
  } else if (has_flags<std::uint64_t>(message, 128)) {
    line_ = 128;
    data_ = 120;
  }
}

std::size_t Payload::size() const {
  return message_.empty() ? 0 : message_.size() / line_ * data_;
}

std::vector<std::byte> Payload::read() const {
  std::vector<std::byte> bytes(size());
  for (std::size_t i = 0; i * data_ < bytes.size(); ++i)
    std::memcpy(&bytes[i * data_], &message_[i * line_], data_);
  return bytes;
}

void Payload::write(std::span<const std::byte> bytes) const {
  for (std::size_t i = 0; i * data_ < bytes.size(); ++i)
    std::memcpy(&message_[i * line_], &bytes[i * data_], data_);
}

}  // namespace ringfault::nccl
