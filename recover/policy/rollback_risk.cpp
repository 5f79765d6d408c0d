#include "ringfault/recover/policy/rollback_risk.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

// The firing rates that are weighed lie evenly in their logarithm, from 1e-7 to 1.
constexpr int kRates = 280;
constexpr double kDecades = 7;

// The share of firings that a check catches. Even a check of every step can miss a quiet one.
double share_caught(Step check_every) {
  return 1 / (static_cast<double>(check_every) + 1);
}

// The sum of (1 - rate)^h for h from 1 to `steps`.
double sum_of_powers(double rate, double steps) {
  return (1 - rate) * -std::expm1(steps * std::log1p(-rate)) / rate;
}

}  // namespace

// The fault is as likely to have begun in any step. For each rate, this adds up the beginnings that
// explain the evidence with no earlier firing, and those that have one which no check caught.
double risk_of_earlier_firing(const FiringEvidence& evidence) {
  const auto clean = static_cast<double>(evidence.clean);
  const auto unknown = static_cast<double>(evidence.unknown);
  const auto rate_at = [](int i) { return std::pow(10.0, -kDecades * (i + 0.5) / kRates); };
  std::array<double, kRates> log_likelihoods{};
  for (int i = 0; i < kRates; ++i) {
    log_likelihoods[i] =
        static_cast<double>(evidence.fired + 1) * std::log(rate_at(i)) +
        static_cast<double>(evidence.seen - evidence.fired) * std::log1p(-rate_at(i));
  }
  const double likeliest = std::ranges::max(log_likelihoods);
  double without = 0, with = 0;
  for (int i = 0; i < kRates; ++i) {
    const double rate = rate_at(i), weight = std::exp(log_likelihoods[i] - likeliest);
    const double among_clean = -std::expm1(clean * std::log1p(-rate)) / rate;
    without +=
        weight * (1 + sum_of_powers(rate, clean + unknown) + (evidence.spacing - 1) * among_clean);
    with += weight * std::exp(clean * std::log1p(-rate)) *
            (sum_of_powers(rate * share_caught(evidence.check_every), unknown) -
             sum_of_powers(rate, unknown));
  }
  return std::max(0.0, with / (with + without));
}

// With a known rate and a long past, the odds above are (1 - rate)^clean times check_every.
double clean_steps_needed(double probability, Step check_every, double limit) {
  if (probability >= 1) return 0;
  if (probability <= 0) return HUGE_VAL;
  const double odds = 1 / share_caught(check_every) - 1;
  return std::max(0.0, std::log(limit / (1 - limit) / odds) / std::log1p(-probability));
}

std::optional<std::string> warn_of_short_retention(Step kept_steps, Step check_every,
                                                   double limit) {
  constexpr double kProbability = 0.1;
  const double until_alarm = static_cast<double>(check_every) / kProbability;
  const auto needed = static_cast<Step>(
      std::ceil(until_alarm + clean_steps_needed(kProbability, check_every, limit)));
  if (kept_steps >= needed) return std::nullopt;
  return fmt::format(
      "the kept checkpoints span {}. Undoing a fault that fires in one step of ten takes about {}, "
      "so keep more checkpoints",
      counted(kept_steps, "step"), with_commas(needed));
}

}  // namespace ringfault
