#pragma once

#include "ringfault/link/doctor/port_test.hpp"

// By how much the ports' errors lengthen the steps.
namespace ringfault::doctor {

// From the slope of the lost time on one rate of errors.
Cost fitted_cost(const Timeline& timeline, double slope, double slope_error, const Track& errors,
                 bool of_losses);

// From the port's drops alone. Nothing if they have no rate.
std::optional<Cost> modelled_cost(const Settings& settings, const readers::Port& port);

// Fits the ports' costs together, and gives the diagnosis their total. `fitted` has the test that
// gave each port its fitted cost, and is empty without a timeline.
void add_up_costs(const Settings& settings, const Timeline* timeline, std::vector<RateTest> fitted,
                  Diagnosis& diagnosis);

}  // namespace ringfault::doctor
