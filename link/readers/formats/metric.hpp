#pragma once

#include "ringfault/core/prometheus.hpp"
#include "ringfault/link/readers/own_names.hpp"
#include "ringfault/link/readers/places.hpp"

namespace ringfault::readers {

// What one of Prometheus's series is about.
struct Metric {
  static std::optional<Metric> of(std::string_view name, const prometheus::Labels& labels,
                                  const OwnNames& names);

  // Either part is empty if no label has it.
  PortName port;
  MetricInfo meaning;
  // The value is InfiniBand's number for a state.
  bool is_state_id = false;
  // In place of a meaning, the name of a port's counter that may count errors.
  std::string unknown_name;

  double reading(double value) const {
    return is_state_id ? static_cast<double>(value == 4) : value;
  }
};

}  // namespace ringfault::readers
