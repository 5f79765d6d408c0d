#pragma once

#include "ringfault/link/doctor/port_test.hpp"

namespace ringfault::doctor {

// Fits the ports' costs together, and gives the diagnosis their total. `fitted` has the test that
// gave each port its fitted cost, and is empty without a timeline.
void add_up_costs(const Settings& settings, const Timeline* timeline, std::vector<RateTest> fitted,
                  Diagnosis& diagnosis);

}  // namespace ringfault::doctor
