#pragma once

#include <span>

#include "ringfault/link/doctor/settings.hpp"
#include "ringfault/link/readers/port.hpp"

// What can be worked out from a port's counters, whichever of them its tool has.
namespace ringfault::doctor {

using readers::Count;
using readers::Counter;

// What it gained between the readings, or with only one its lifetime total.
std::optional<double> amount_of(const Count& count);
// Only between readings that have times.
std::optional<double> rate_of(const Count& count);

// A gauge as increments whose rate is its level. Each reading stands for the time since the last.
std::vector<readers::Increment> held_levels(const readers::Series& gauge);

// Null where the port has none. The first is in bits if it can be, and the second is whichever of
// the uncorrectable codewords, CRC errors and symbol errors has counted most.
const Count* corrected_count(const readers::Port& port);
const Count* loss_count(const readers::Port& port);
// In bytes or else packets, received if it can be.
const Count* traffic_count(const readers::Port& port);

std::optional<double> speed_of(const readers::Port& port, const Settings& settings);
// A histogram without its bin 0 does not say how many codewords there were.
bool counts_all_codewords(const readers::Port& port);
// Before FEC, from the counters alone.
std::optional<double> ber_between_readings(const readers::Port& port, std::optional<double> speed);
std::optional<double> lifetime_ber(const readers::Port& port, std::optional<double> speed);

// 0 without a reading above that.
double highest_of(const readers::Series& gauge);

// The value below which this share of them lies. `values` may not be empty.
double quantile_of(std::vector<double> values, double share);
double median_of(std::span<const double> values);

// "386", "17,750,739", "5.86e+15".
std::string count_text(double count);
// "386 in 10 min", or "386 since the counters were cleared".
std::string amount_text(const Count& count, std::string_view noun);
// "1e-7", "7.2e-10".
std::string ratio_text(double ratio);

}  // namespace ringfault::doctor
