#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "ringfault/core/ids.hpp"

namespace ringfault {

// What a results file says of a check.
struct CheckOutline {
  std::string name;
  Step every = 1;
  // "exact", "bound" or "statistical".
  std::string kind;
  double threshold = 0;
  std::string threshold_key;

  static CheckOutline of(const nlohmann::json& json) {
    return {json.at("check"), json.at("every"), json.at("kind"), json.at("threshold"),
            json.at("threshold_key")};
  }

  nlohmann::ordered_json to_json() const {
    return {{"check", name},
            {"every", every},
            {"threshold", threshold},
            {"threshold_key", threshold_key},
            {"kind", kind}};
  }
};

inline std::vector<std::string> names_of(const std::vector<CheckOutline>& checks) {
  std::vector<std::string> names;
  names.reserve(checks.size());
  for (const CheckOutline& check : checks) names.push_back(check.name);
  return names;
}

}  // namespace ringfault
