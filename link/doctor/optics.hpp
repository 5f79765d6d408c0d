#pragma once

#include "ringfault/link/readers/port.hpp"

// Which of a module's readings mean anything.
namespace ringfault::doctor {

// Copper has no light, and a module without monitoring reads zero throughout.
bool has_optical_readings(const readers::Module& module);

// The module's memory ends at 8.16 dBm and 128 C, and an unreadable one shows those or -128 C.
inline bool is_plausible_power(double dbm) {
  return dbm < 8.15;
}
inline bool is_plausible_temperature(double celsius) {
  return celsius > -50 && celsius < 125;
}

// ethtool counts a module's channels from 1, and everything else counts lanes from 0.
std::string optical_lanes_text(const std::vector<int>& lanes);

}  // namespace ringfault::doctor
