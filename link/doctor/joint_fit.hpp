#pragma once

#include "ringfault/link/doctor/port_test.hpp"

// One fit of the lost time to the error rates of several ports.
namespace ringfault::doctor {

// Gives each port its share of the total. Nothing if the ports together do not explain the steps.
std::optional<Cost> fit_together(const Settings& settings, const Timeline& timeline,
                                 const std::vector<RateTest>& tests);

// A fit on timeouts misses the drops that go on steadily between them, so those are modelled.
double steady_drop_share(const Settings& settings, const Timeline& timeline,
                         const std::vector<RateTest>& tests);

}  // namespace ringfault::doctor
