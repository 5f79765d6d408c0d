#pragma once

#include "ringfault/link/doctor/settings.hpp"
#include "ringfault/link/doctor/timeline.hpp"

namespace ringfault::doctor {

// One error rate of one port beside the steps.
struct RateTest {
  Track errors(const Timeline& timeline) const {
    return count != nullptr ? timeline.rate(*count) : timeline.level(port->port->pre_fec_ber);
  }

  PortDiagnosis* port = nullptr;
  // Null for the BER that the tool reports.
  const readers::Count* count = nullptr;
  bool of_losses = false;
  // Its p-value does not yet allow for the other tests.
  StepEffect effect;
  Cost cost;
  // The share of time that is lost for each error a second.
  double slope = 0;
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

// Several ports' significant tests as one. Each port is noise in the fit of another, and counters
// that are read a step late make every fit too low, so this one is made on longer bins.
Cost joint_cost(const Timeline& timeline, const std::vector<const RateTest*>& tests);

}  // namespace ringfault::doctor
