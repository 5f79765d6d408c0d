#include "ringfault/link/doctor/scheduled_steps.hpp"

#include <cmath>

#include "ringfault/link/doctor/measures.hpp"

namespace ringfault::doctor {
namespace {

std::optional<ScheduledSteps> schedule_of_spikes(const readers::Run& run, double longer) {
  constexpr double kLeastShare = 0.75, kChance = 1e-5;
  constexpr std::int64_t kLongestPeriod = 10'000;
  const std::vector<readers::StepRecord>& steps = run.steps;
  // The steps that are longer than both of their neighbours, and by how much.
  std::vector<std::pair<std::int64_t, double>> spikes;
  for (std::size_t i = 1; i + 1 < steps.size(); ++i) {
    const double own = steps[i].seconds.value_or(0), before = steps[i - 1].seconds.value_or(own),
                 after = steps[i + 1].seconds.value_or(own);
    if (steps[i].step && own > longer * std::max(before, after))
      spikes.emplace_back(steps[i].step.value_or(0), own - (before + after) / 2);
  }
  if (spikes.empty() || !std::ranges::is_sorted(spikes)) return std::nullopt;
  const std::int64_t first = steps.front().step.value_or(0), last = steps.back().step.value_or(0);
  const std::int64_t stride = std::max<std::int64_t>(1, steps[steps.size() / 2].steps);
  const double chance = static_cast<double>(spikes.size()) / static_cast<double>(steps.size());
  for (std::int64_t period = 2; period <= std::min(kLongestPeriod, (last - first) / 3); ++period) {
    if ((last - first) / period > 2 * std::ssize(spikes)) continue;
    // The time of the extra work is counted in the step that ends the period, or in the next
    // record.
    for (const std::int64_t phase : {std::int64_t{0}, stride % period}) {
      std::vector<double> extras;
      double due = 0;
      for (std::int64_t step = first - first % period + phase; step < last; step += period) {
        due += step > first ? 1 : 0;
        const auto spike = std::ranges::lower_bound(spikes, std::pair(step, 0.0));
        if (spike != spikes.end() && spike->first == step) extras.push_back(spike->second);
      }
      const auto found = static_cast<double>(extras.size());
      if (found >= kLeastShare * due && std::pow(chance, found) < kChance)
        return ScheduledSteps{period, phase, median_of(extras)};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<ScheduledSteps> ScheduledSteps::of(const readers::Run& run) {
  // A few checkpoints could be chance among a bad link's many small spikes, but not among the
  // large.
  const auto among_all = schedule_of_spikes(run, 1.2);
  return among_all ? among_all : schedule_of_spikes(run, 2);
}

}  // namespace ringfault::doctor
