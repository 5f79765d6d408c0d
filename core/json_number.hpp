#pragma once

#include <nlohmann/json.hpp>

#include <cmath>
#include <optional>
#include <string>

namespace ringfault {

// JSON has no numbers that are not finite.
inline nlohmann::ordered_json json_number(std::optional<double> value) {
  if (!value) return nullptr;
  if (std::isfinite(*value)) return *value;
  if (std::isnan(*value)) return "nan";
  return *value > 0 ? "inf" : "-inf";
}

// A file's name need not be UTF-8.
inline std::string dumped(const nlohmann::ordered_json& json) {
  return json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace ringfault
