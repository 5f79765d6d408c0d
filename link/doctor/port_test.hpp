#pragma once

#include "ringfault/link/doctor/settings.hpp"
#include "ringfault/link/doctor/timeline.hpp"

namespace ringfault::doctor {

// One error rate of one port beside the steps.
struct RateTest {
  Track errors(const Timeline& timeline) const {
    return count != nullptr ? timeline.rate(*count) : timeline.level(port->port->pre_fec_ber);
  }
  bool of_timeouts() const {
    return port->sending_port != nullptr &&
           count == &(*port->sending_port)[readers::Counter::timeouts];
  }

  PortDiagnosis* port = nullptr;
  // Null for the BER that the tool reports.
  const readers::Count* count = nullptr;
  bool of_losses = false;
  // Its p-value does not yet allow for the other tests.
  StepEffect effect;
  Cost cost;
  // In bins, as in Association.
  int lag = 0;
  // The sum of the squares by which the rate differs from its mean, beyond the load.
  double variation = 0;
  // The tests that it is one of.
  double family = 1;
};

// Adds one for each rate that varies. Returns whether the port could be laid beside the steps.
bool test_port(const Settings& settings, const Timeline& timeline, PortDiagnosis& port,
               std::vector<RateTest>& tests);

}  // namespace ringfault::doctor
