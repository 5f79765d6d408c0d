#pragma once

#include <array>

#include "ringfault/link/doctor/baseline.hpp"
#include "ringfault/link/doctor/optics.hpp"

namespace ringfault::doctor {

// One of the readings that a baseline keeps of each lane.
struct Quantity {
  const char *key, *name, *unit;
  readers::Series readers::OpticalLane::*series;
  std::optional<double> Baseline::Lane::*saved;
  bool transmit;

  bool is_bias() const { return saved == &Baseline::Lane::bias_ma; }
  // A dark lane is another rule's.
  bool counts(double value, double dark_dbm) const {
    return is_bias() ? value > 0 : value > dark_dbm && is_plausible_power(value);
  }
};

inline constexpr std::array kQuantities{
    Quantity{"rx_power_dbm", "Rx power", "dBm", &readers::OpticalLane::rx_power_dbm,
             &Baseline::Lane::rx_power_dbm, false},
    Quantity{"tx_power_dbm", "Tx power", "dBm", &readers::OpticalLane::tx_power_dbm,
             &Baseline::Lane::tx_power_dbm, true},
    Quantity{"bias_ma", "laser bias", "mA", &readers::OpticalLane::bias_ma,
             &Baseline::Lane::bias_ma, true}};

}  // namespace ringfault::doctor
