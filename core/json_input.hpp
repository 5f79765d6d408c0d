#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>

// JSON from outside. The library copies, compares and prints a tree by recursion, so one that is
// nested without limit would overflow the stack.
namespace ringfault {

inline constexpr int kDeepestJson = 32;

// Throws as Json::parse does, if the text is nested past the limit. It leaves all other errors to
// the parser.
void refuse_deep_json(std::string_view text);

// Throws as Json::parse does.
template <class Json = nlohmann::json>
Json parse_json(std::string_view text) {
  refuse_deep_json(text);
  return Json::parse(text);
}

// A discarded value in place of an error.
template <class Json = nlohmann::json>
Json try_parse_json(std::string_view text) {
  try {
    return parse_json<Json>(text);
  } catch (const nlohmann::json::exception&) {
    return Json::value_t::discarded;
  }
}

}  // namespace ringfault
