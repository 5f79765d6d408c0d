#include "ringfault/link/doctor/quiet_cost.hpp"

#include <cmath>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/plane_fit.hpp"

namespace ringfault::doctor {
namespace {

constexpr double kQuiet = 0.02;

// The port's errors in each step beyond those of a sound link, as a share of their mean.
Track relative_errors(const Timeline& timeline, const PortDiagnosis& port, int lag) {
  const Count* losses = loss_count(*port.port);
  const bool of_losses = losses != nullptr && rate_of(*losses) > 0;
  const Count* count = of_losses ? losses : corrected_count(*port.port);
  if (count == nullptr || !(port.effect || of_losses)) return {};
  Track errors = timeline.per_step(shifted(timeline.rate(*count), -lag));
  const double sound = sound_level_of(errors, of_losses), excess = mean_of(errors) - sound;
  for (double& value : errors) value = (value - sound) / excess;
  // Where the steps do not follow a port by itself, it counts only if it has spells.
  const auto quiet = std::ranges::count_if(errors, [](double value) { return value <= kQuiet; });
  const bool has_spells = 5 * quiet >= known_in(errors) && amount_of(*count) >= 1000;
  return excess > 0 && (port.has("steps") || has_spells) ? errors : Track();
}

// A link that is stalled counts no errors either. So a bin counts only between quiet neighbours,
// unless the bins are far longer than any stall.
std::vector<double> quiet_step_seconds(const Timeline& timeline, const Track& errors) {
  constexpr double kLongBinSeconds = 120;
  const std::size_t reach = timeline.width() < kLongBinSeconds ? 1 : 0;
  std::vector<double> seconds;
  for (std::size_t i = reach; i + reach < errors.size(); ++i) {
    if (errors[i - reach] <= kQuiet && errors[i] <= kQuiet && errors[i + reach] <= kQuiet &&
        timeline.step_seconds()[i] > 0)
      seconds.push_back(timeline.step_seconds()[i]);
  }
  return seconds;
}

// Of bins that are equally long, a bin with short steps has more of them.
double mean_step_of(Track step_seconds) {
  for (double& value : step_seconds) value = 1 / value;
  return 1 / mean_of(step_seconds);
}

}  // namespace

std::optional<SharedCost> large_cost_beyond_quiet_times(const Timeline& timeline,
                                                        std::span<PortDiagnosis* const> ports) {
  constexpr double kFewestQuietSteps = 30, kErrorOfTheMethod = 0.02;
  const auto first = std::ranges::find_if(ports, [](auto* port) { return port->has("steps"); });
  if (first == ports.end()) return std::nullopt;
  const double seconds_later =
      (*first)->effect.value_or(StepEffect{.lag_seconds = timeline.offset()}).lag_seconds -
      timeline.offset();
  const auto lag = static_cast<int>(std::round(seconds_later / timeline.width()));
  const bool all_lose =
      std::ranges::all_of(ports, [](auto* port) { return gap_count(*port->port) != nullptr; });
  SharedCost shared{.is_large = true};
  Track errors(timeline.step_seconds().size());
  for (PortDiagnosis* port : ports) {
    const Track own = relative_errors(timeline, *port, lag);
    if (own.empty()) continue;
    for (std::size_t i = 0; i < own.size(); ++i) errors[i] += own[i];
    shared.ports.push_back(port);
    shared.weights.push_back(all_lose ? rate_of(*gap_count(*port->port)).value_or(0)
                                      : std::max(0.0, port->cost.value_or(Cost()).slowdown));
  }
  const std::vector<double> quiet = quiet_step_seconds(timeline, errors);
  if (shared.ports.empty() || quiet.empty()) return std::nullopt;
  const double sound = mean_step_of(quiet), bins = static_cast<double>(quiet.size());
  if (bins * timeline.width() < kFewestQuietSteps * sound) return std::nullopt;
  const double ratio = mean_step_of(timeline.step_seconds()) / sound;
  // The quiet steps also vary for reasons that last, such as a GPU that has slowed.
  const double spread = (quantile_of(quiet, 0.75) - quantile_of(quiet, 0.25)) / (2 * sound);
  shared.cost = within(ratio - 1, kDeviates * ratio * std::hypot(spread, kErrorOfTheMethod));
  const double least = shared.cost.slowdown - half_width_of(shared.cost);
  return least >= kLargeSlowdown ? std::optional(shared) : std::nullopt;
}

}  // namespace ringfault::doctor
