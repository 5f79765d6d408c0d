#pragma once

#include <array>

#include "ringfault/analysis/doctor/baseline.hpp"
#include "ringfault/analysis/doctor/optics.hpp"

namespace ringfault::doctor {

// One of the readings that a baseline keeps of each lane.
struct Quantity {
  const char *key, *name, *unit;
  evidence::Series evidence::OpticalLane::*series;
  std::optional<double> Baseline::Lane::*saved;
  bool transmit;

  bool is_bias() const { return saved == &Baseline::Lane::bias_ma; }
  // A dark lane is another rule's.
  bool counts(double value, double dark_dbm) const {
    return is_bias() ? value > 0 : value > dark_dbm && is_plausible_power(value);
  }
};

inline constexpr std::array kQuantities{
    Quantity{"rx_power_dbm", "Rx power", "dBm", &evidence::OpticalLane::rx_power_dbm,
             &Baseline::Lane::rx_power_dbm, false},
    Quantity{"tx_power_dbm", "Tx power", "dBm", &evidence::OpticalLane::tx_power_dbm,
             &Baseline::Lane::tx_power_dbm, true},
    Quantity{"bias_ma", "laser bias", "mA", &evidence::OpticalLane::bias_ma,
             &Baseline::Lane::bias_ma, true}};

}  // namespace ringfault::doctor
