#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>

// JSON from outside. The library copies, compares and prints a tree by recursion, so one that is
// nested without limit would overflow the stack.
namespace ringfault {

inline constexpr int kDeepestJson = 32;

// The offset of the first bracket past that limit, or npos.
inline std::size_t find_deep_bracket(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '"') quoted = !quoted;
    if (quoted) {
      i += letter == '\\' ? 1 : 0;
    } else if (letter == '[' || letter == '{') {
      if (++depth > kDeepestJson) return i;
    } else if (letter == ']' || letter == '}') {
      --depth;
    }
  }
  return std::string_view::npos;
}

// Throws as Json::parse does.
template <class Json = nlohmann::json>
Json parse_json(std::string_view text) {
  if (const std::size_t offset = find_deep_bracket(text); offset != std::string_view::npos) {
    throw Json::parse_error::create(
        101, offset + 1, "nested deeper than the limit of " + std::to_string(kDeepestJson),
        nullptr);
  }
  return Json::parse(text);
}

// A discarded value in place of an error.
template <class Json = nlohmann::json>
Json try_parse_json(std::string_view text) {
  const bool shallow = find_deep_bracket(text) == std::string_view::npos;
  return Json::parse(shallow ? text : std::string_view(), nullptr, false);
}

}  // namespace ringfault
