#pragma once

#include <cstdint>

#include "ringfault/core/json_input.hpp"

namespace ringfault {

// Passes over one item of RFC 8949. False if it is cut short or nested too deeply, or has a tag or
// an indefinite length, which we never write.
inline bool skip_cbor_item(std::string_view& bytes, int depth) {
  enum Major : std::uint8_t { byte_string = 2, text = 3, array = 4, map = 5, tag = 6 };
  if (bytes.empty() || depth > kDeepestJson) return false;
  const auto head = static_cast<std::uint8_t>(bytes.front());
  const unsigned major = head >> 5U, small = head & 31U;
  const std::size_t width = small < 24 ? 0 : std::size_t{1} << (small - 24);
  if (major == tag || small > 27 || width >= bytes.size()) return false;
  std::uint64_t count = width == 0 ? small : 0;
  for (const char byte : bytes.substr(1, width))
    count = count << 8U | static_cast<std::uint8_t>(byte);
  bytes.remove_prefix(1 + width);

  if (major < byte_string || major > map) return true;
  if (count > bytes.size()) return false;
  if (major <= text) {
    bytes.remove_prefix(count);
    return true;
  }
  for (std::uint64_t left = major == array ? count : 2 * count; left > 0; --left) {
    if (!skip_cbor_item(bytes, depth + 1)) return false;
  }
  return true;
}

// As parse_json. The library recurses into texts that come in pieces without calling any hook, so
// only a pass of our own can limit that.
inline nlohmann::json parse_cbor(const std::string& bytes) {
  if (std::string_view rest = bytes; !skip_cbor_item(rest, 0)) {
    throw nlohmann::json::parse_error::create(101, bytes.size() - rest.size(),
                                              "cut short, or nested past the limit", nullptr);
  }
  return nlohmann::json::from_cbor(bytes);
}

}  // namespace ringfault
