#include "ringfault/run/damage/rounding.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>

namespace ringfault {
namespace {

// After n reruns, a rise is harm if it is above the nth of these times the root mean square of the
// reruns' changes. By Student's t, noise passes any of the six about once in 100 times.
constexpr std::array kNoiseFactors{100.0, 20.0, 10.0, 7.0, 5.0, 4.0};

}  // namespace

std::string RoundingNoise::fault_of_rerun(int number, Step first, int ranks,
                                          const std::string& place) {
  return fmt::format(
      R"({{ {}, rank = {}, step = {}, kind = "flip", bit = 0, index = 0, )"
      R"(count = "all", lifetime = "permanent", scope = "software", stream = {}, log_limit = 1 }})",
      place, number % ranks, first, number);
}

bool RoundingNoise::explains(double loss, double fault_free, Rerun rerun) {
  const double rise = loss - fault_free;
  double squares = 0;
  for (std::size_t i = 0; i < kNoiseFactors.size(); ++i) {
    if (i == losses_.size()) losses_.push_back(rerun(static_cast<int>(i)));
    if (!std::isfinite(losses_[i])) return true;
    squares += std::pow(losses_[i] - fault_free, 2);
    // Further reruns can only add to the sum of squares.
    if (rise <= kNoiseFactors.back() * std::sqrt(squares / kNoiseFactors.size())) return true;
    if (rise > kNoiseFactors.at(i) * std::sqrt(squares / static_cast<double>(i + 1))) return false;
  }
  return true;
}

}  // namespace ringfault
