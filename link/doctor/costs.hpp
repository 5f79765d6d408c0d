#pragma once

#include "ringfault/link/doctor/port_test.hpp"

// By how much the ports' errors lengthen the steps.
namespace ringfault::doctor {

inline constexpr double kLargeSlowdown = 0.25;

// What several ports cost together, and the weights by which they share that.
struct SharedCost {
  Cost cost;
  std::vector<PortDiagnosis*> ports;
  std::vector<double> weights;
  bool is_large = false;
};

// A cost whose interval reaches equally far to both sides, and how far a cost's reaches upwards.
Cost within(double slowdown, double half);
double half_width_of(const Cost& cost);
// Errors of separate estimates add up in squares. The sum has no interval if a part has none.
Cost sum_of(const Cost& one, const Cost& other);

// The slowdown for each unit of the share of lost time.
double slowdown_per_share(const Timeline& timeline);
// A sound link loses nothing, and corrects what this one does at its best.
double sound_level_of(Track errors, bool of_losses);
Cost with_interval(const Timeline& timeline, double slowdown, double standard_error);
// From the slope of the lost time on one rate of errors.
Cost fitted_cost(const Timeline& timeline, double slope, double slope_error, const Track& errors,
                 bool of_losses);

// Each gap costs a round trip, and the ring passes that on to every rank. Null without drops.
const readers::Count* gap_count(const readers::Port& port);
// The many short stalls of several links overlap nearly wholly, so in each bin the worst link
// counts.
Track most_gaps(const Timeline& timeline, std::span<PortDiagnosis* const> ports, int lag);
// The share of the time that the gaps take, without those a second that a fit has priced already.
double steady_share_of(const Settings& settings, const Track& gaps, double fitted);
// From the port's drops alone. Nothing if they have no rate.
std::optional<Cost> modelled_cost(const Settings& settings, const readers::Port& port);
// Any lost frame may cost NCCL's timeout, and steady losses slow all steps alike.
bool may_have_unseen_cost(const Settings& settings, const PortDiagnosis& port);
// Gives a modelled cost its interval, once it is known that no timeouts come on top.
Cost of_drops(double slowdown);
// Adds drops that take this share of the time.
Cost with_steady_drops(const Cost& cost, double share);

}  // namespace ringfault::doctor
