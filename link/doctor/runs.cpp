#include <fmt/core.h>

#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/rules.hpp"

namespace ringfault::doctor {
namespace {

void compare_means(const Settings& settings, double usual, const RunSummary& other,
                   Diagnosis& diagnosis) {
  const double mean = other.mean.value_or(usual);
  const double least = settings.causes.least_slowdown;
  std::string text =
      fmt::format("a mean step of {:.4g} s in {} against {:.4g} s", mean, other.run->name, usual);
  if (other.role == RunRole::one_node && usual <= mean * (1 + least)) {
    text += ": one node is as slow as many, so the network is not the cause";
    diagnosis.other_causes.push_back(
        {Cause::compute, "steps are as slow on one node, without the network", true});
  } else if (other.role == RunRole::one_node) {
    text += fmt::format(
        ": many nodes take {} longer, which is the most that the network or another node costs, "
        "a sound all-reduce included",
        percent(usual / mean - 1));
  } else if (other.role == RunRole::remapped) {
    text += std::abs(mean / usual - 1) > least
                ? fmt::format(": the mapping changes it by {}, so it depends on the path",
                              percent(mean / usual - 1))
                : ": the mapping makes no difference, which leaves a GPU, a host, or a link that "
                  "both use";
  }
  diagnosis.comparisons.push_back(text);
}

// Errors that stay with a port while its rank moves are the hardware's.
void follow_port(const readers::Port& port, Diagnosis& diagnosis) {
  const Count* losses = loss_count(port);
  if (losses == nullptr) return;
  const std::vector<readers::Increment> increments = losses->increments();
  std::vector<int> ranks;
  for (const RunSummary& summary : diagnosis.runs) {
    const readers::Run& run = *summary.run;
    const auto placed = std::ranges::find(run.placements, port.name, &readers::Placement::port);
    if (placed == run.placements.end() || run.steps.empty() || run.clock != losses->clock())
      continue;
    const auto is_loss = [&](const readers::Increment& one) {
      return one.increase > 0 && one.begin >= run.steps.front().end_time &&
             one.end <= run.steps.back().end_time;
    };
    if (std::ranges::any_of(increments, is_loss) && std::ranges::count(ranks, placed->rank) == 0)
      ranks.push_back(placed->rank);
  }
  if (ranks.size() < 2) return;
  diagnosis.comparisons.push_back(
      fmt::format("{} lost frames under {} in turn: the fault stays with the port, not the rank",
                  port.name, numbered("rank", ranks)));
}

}  // namespace

void compare_runs(const Settings& settings, Diagnosis& diagnosis) {
  const RunSummary* first = nullptr;
  for (const RunSummary& run : diagnosis.runs) {
    if (first == nullptr && run.role == RunRole::main && run.mean) first = &run;
  }
  for (const RunSummary& run : diagnosis.runs) {
    if (first != nullptr && run.role != RunRole::main && run.mean)
      compare_means(settings, first->mean.value_or(0), run, diagnosis);
  }
  if (!diagnosis.suspects.empty())
    follow_port(*diagnosis.ports[diagnosis.suspects.front()].port, diagnosis);
}

}  // namespace ringfault::doctor
