#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/rank_delays.hpp"
#include "ringfault/link/doctor/rules.hpp"

// A slow rank makes only the other ranks wait. A slow network makes all wait, even the last.
namespace ringfault::doctor {
namespace {

constexpr std::ptrdiff_t kFewestSteps = 5;

// By step: the longest compute time, the longest rest, and the wait that no late rank explains.
struct StepParts {
  std::vector<std::int64_t> steps;
  Track compute, rest, network;
};

StepParts parts_of_steps(const readers::Run& run, std::size_t ranks) {
  StepParts parts;
  Track compute, rest, waits;
  std::optional<std::int64_t> step;
  // A step has a group for each stage of a pipeline.
  for_each_group(run, [&](RankGroup group) {
    if (std::exchange(step, group.front()->step) != group.front()->step)
      compute = rest = waits = {};
    for (const readers::RankTime* time : group) {
      compute.push_back(time->compute_seconds.value_or(0));
      rest.push_back(rest_of(*time));
      waits.push_back(time->wait_seconds.value_or(0));
    }
    if (static_cast<std::size_t>(known_in(rest)) < ranks) return;
    const auto [least_compute, most_compute] = std::ranges::minmax(compute);
    const auto [least_rest, most_rest] = std::ranges::minmax(rest);
    // One rank may be the last before the forward pass, and another after the backward pass.
    const double for_each_other = std::min(most_compute - least_compute, most_rest - least_rest);
    parts.steps.push_back(group.front()->step);
    parts.compute.push_back(most_compute);
    parts.rest.push_back(most_rest);
    parts.network.push_back(std::max(0.0, std::ranges::min(waits) - for_each_other));
  });
  return parts;
}

// A port or a counter that tells why the network is slow is the better answer.
void add_network_cause(const std::string& text, Diagnosis& diagnosis) {
  const bool is_explained =
      !diagnosis.suspects.empty() ||
      std::ranges::any_of(diagnosis.ports,
                          [](const auto& port) { return port.effect.has_value(); }) ||
      std::ranges::any_of(diagnosis.other_causes, [](const OtherCause& other) {
        return !other.is_aside && other.next_step.empty() && other.cause != Cause::compute;
      });
  diagnosis.other_causes.push_back(
      {.cause = Cause::network,
       .text = text,
       .follows_steps = !is_explained,
       .next_step = diagnosis.ports_beside_steps > 0
                        ? "read the switches' counters, and the speed and width of every link"
                        : "record the ports with 'ringfault link watch' while the job runs, and "
                          "give that folder too"});
}

// Returns whether one part explains most of the shift.
bool explain_shift(const StepParts& parts, const RunSummary& run, Diagnosis& diagnosis) {
  if (!run.shift || !run.shift->step) return false;
  const Shift& shift = *run.shift;
  const auto split = std::ranges::lower_bound(parts.steps, *shift.step) - parts.steps.begin();
  if (split < kFewestSteps || split + kFewestSteps > std::ssize(parts.steps)) return false;
  const auto rise_text = [&](const Track& part) {
    const double before = median_of(std::span(part).first(split));
    const double after = median_of(std::span(part).subspan(split));
    if (2 * (after - before) < shift.after - shift.before) return std::string();
    return fmt::format("went from {:.3g} s to {:.3g} s a step at step {}", before, after,
                       with_commas(*shift.step));
  };
  if (const std::string rise = rise_text(parts.network); !rise.empty()) {
    add_network_cause("all ranks wait longer for the network; the least wait " + rise, diagnosis);
    return true;
  }
  for (const auto part : {SlowRank::Part::compute, SlowRank::Part::rest}) {
    const bool is_compute = part == SlowRank::Part::compute;
    const std::string rise = rise_text(is_compute ? parts.compute : parts.rest);
    if (rise.empty()) continue;
    const auto named = std::ranges::find(run.slow_ranks, part, &SlowRank::part);
    if (is_compute && named != run.slow_ranks.end()) return true;
    diagnosis.other_causes.push_back(
        {.cause = is_compute ? Cause::compute : Cause::host,
         .text = named != run.slow_ranks.end()
                     ? named->text
                     : (is_compute ? "the compute time " : "the time between the passes ") + rise,
         .follows_steps = true,
         .next_step = "find what changed in the job at step " + with_commas(*shift.step)});
    return true;
  }
  return false;
}

// Steps in which the collectives take twice as long as in the better steps, and far beyond its
// noise.
void find_slow_all_reduces(const Settings& settings, const StepParts& parts, double step_seconds,
                           Diagnosis& diagnosis) {
  constexpr double kChanges = 8, kMoreWork = 1.2;
  Track changes;
  for (std::size_t i = 1; i < parts.network.size(); ++i)
    changes.push_back(std::abs(parts.network[i] - parts.network[i - 1]));
  const double usual = quantile_of(parts.network, 0.1), least = settings.causes.least_slowdown;
  const double limit =
      usual + std::max(usual, kChanges * median_of(changes)) + least * step_seconds;
  std::int64_t steps = 0;
  double lost = 0;
  const double usual_compute = median_of(parts.compute);
  for (std::size_t i = 0; i < parts.network.size(); ++i) {
    const double wait = parts.network[i];
    // A step with more passes, such as those of an evaluation, also has more collectives.
    if (wait < limit || parts.compute[i] > kMoreWork * usual_compute) continue;
    ++steps;
    lost += wait - usual;
  }
  const double share = lost / step_seconds / static_cast<double>(parts.steps.size());
  if (steps < kFewestSteps || share < least) return;
  add_network_cause(
      fmt::format("all ranks wait longer for the network in {} of {}, which takes {} of the time",
                  with_commas(steps), counted(std::ssize(parts.steps), "step"), percent(share)),
      diagnosis);
}

}  // namespace

void judge_waiting(const Settings& settings, std::size_t ranks, RunSummary& run,
                   Diagnosis& diagnosis) {
  const StepParts parts = parts_of_steps(*run.run, ranks);
  if (std::ssize(parts.steps) < kFewestSteps || !run.mean) return;
  run.all_reduce_share = std::min(1.0, mean_of(parts.network) / *run.mean);
  diagnosis.comparisons.push_back(
      fmt::format("in {}, all {} wait at least {} of the time for the network, as they would for a "
                  "sound one too",
                  run.run->name, counted(static_cast<std::int64_t>(ranks), "rank"),
                  percent(*run.all_reduce_share)));
  if (!explain_shift(parts, run, diagnosis))
    find_slow_all_reduces(settings, parts, *run.mean, diagnosis);
}

}  // namespace ringfault::doctor
