#include "ringfault/recover/policy/alarm_share.hpp"

#include <cmath>

namespace ringfault {

double binomial_tail(std::int64_t hits, std::int64_t tries, double chance) {
  const auto log_factorial = [](std::int64_t n) {
    int sign = 0;
    return lgamma_r(static_cast<double>(n) + 1, &sign);
  };
  double tail = 0;
  for (std::int64_t k = hits; k <= tries; ++k) {
    tail += std::exp(log_factorial(tries) - log_factorial(k) - log_factorial(tries - k) +
                     static_cast<double>(k) * std::log(chance) +
                     static_cast<double>(tries - k) * std::log1p(-chance));
  }
  return tail;
}

bool exceeds_its_share(std::int64_t here, std::int64_t all, std::int64_t places) {
  // The test is made at every alarm and for any place, so each single test must be strict.
  constexpr double kChance = 1e-3;
  const auto count = static_cast<double>(places);
  return places > 1 && here > 1 && count * binomial_tail(here, all, 1 / count) < kChance;
}

}  // namespace ringfault
