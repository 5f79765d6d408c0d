#pragma once

#include <span>

#include "ringfault/link/doctor/settings.hpp"
#include "ringfault/link/readers/port.hpp"

// A port's pre-FEC BER reading by reading, since a mean hides what began lately.
namespace ringfault::doctor {

struct BerSample {
  double ber() const { return bits > 0 ? wrong / bits : 0; }

  // Of a BER that the tool reports, `bits` is 1. Without a clock, `seconds` is infinite.
  double wrong = 0, bits = 0, seconds = 0;
};

// Both are in order of time. The first is empty without timed counts and a speed or count of bits.
std::vector<BerSample> counted_bers(const readers::Port& port, std::optional<double> speed);
// The port's own, or else the mean of its lanes'.
std::vector<BerSample> reported_bers(const readers::Port& port);

// The fewest at the end that cover the window, or all.
std::span<const BerSample> latest_of(std::span<const BerSample> samples, Duration window);
BerSample sum_of(std::span<const BerSample> samples);

}  // namespace ringfault::doctor
