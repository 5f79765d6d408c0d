#pragma once

#include <nlohmann/json_fwd.hpp>

#include "ringfault/link/readers/evidence.hpp"

namespace ringfault::doctor {

// The modules' readings when they were installed.
struct Baseline {
  struct Lane {
    std::optional<double> rx_power_dbm, tx_power_dbm, bias_ma;
  };
  struct Module {
    std::string serial;
    // Since 1970.
    double time = 0;
    std::vector<Lane> lanes;
  };

  // Of the latest readings. `now` is the time of those that have none.
  static Baseline of(const readers::Evidence& evidence, double now);
  // Throws InputError.
  static Baseline load(const std::filesystem::path& path, double now);

  std::string text() const;

  // By port.
  std::map<std::string, Module> modules;
  // When readings without a time are taken to have been made.
  double now = 0;
};

}  // namespace ringfault::doctor
