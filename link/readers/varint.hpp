#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Seven bits a byte, the lowest first, as in Protocol Buffers.
namespace ringfault::readers {

inline std::uint64_t zigzag(std::int64_t number) {
  return static_cast<std::uint64_t>(number) << 1 ^ static_cast<std::uint64_t>(number >> 63);
}

inline std::int64_t unzigzag(std::uint64_t number) {
  return static_cast<std::int64_t>(number >> 1 ^ (0 - (number & 1)));
}

inline void put_varint(std::vector<std::uint8_t>& bytes, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes.push_back(static_cast<std::uint8_t>(number | 0x80));
  bytes.push_back(static_cast<std::uint8_t>(number));
}

// Never reads past the end.
inline std::uint64_t take_varint(std::span<const std::uint8_t>& bytes) {
  std::uint64_t number = 0;
  std::size_t used = 0;
  for (int shift = 0; used < bytes.size() && shift < 64; shift += 7) {
    const std::uint8_t byte = bytes[used++];
    number |= static_cast<std::uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) break;
  }
  bytes = bytes.subspan(used);
  return number;
}

}  // namespace ringfault::readers
