#pragma once

#include <nlohmann/json.hpp>

#include <cmath>

#include "ringfault/link/model/port_counters.hpp"

namespace ringfault::link {

// A count is written as an integer.
inline nlohmann::ordered_json json_of_count(double count) {
  if (count < 0x1p62) return std::llround(count);
  return count;
}

inline void add_counters(nlohmann::ordered_json& json, const PortCounters& port) {
  port.for_each([&](std::string_view name, double value) {
    json[name] = name.ends_with("_seconds") ? nlohmann::ordered_json(value) : json_of_count(value);
  });
  for (const double count : port.histogram) json["histogram"].push_back(json_of_count(count));
}

}  // namespace ringfault::link
