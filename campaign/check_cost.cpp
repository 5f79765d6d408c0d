#include "ringfault/campaign/check_cost.hpp"

#include <map>

#include "ringfault/campaign/step_timer.hpp"

namespace ringfault {
namespace {

// The members that always run share measurements, so they are timed together. Each other member
// adds its own cost, times how often it runs.
std::vector<std::size_t> always_running(const Comparison::Set& set) {
  std::vector<std::size_t> checks;
  for (const Comparison::Member& member : set.members) {
    if (member.every == 1 && member.sample == 1) checks.push_back(member.check);
  }
  return checks;
}

StepTimeRatio cost_of(const Comparison::Member& member, const ComparedCosts& costs) {
  return costs.checks[member.check].part(member.sample / static_cast<double>(member.every));
}

// A large model's step is long, and a check costs each rank the same, so one rank is timed.
void measure_compared(const CampaignConfig& config, const Backend& backend, CampaignFacts& facts,
                      FunctionRef<void()> between_steps,
                      FunctionRef<void(std::int64_t, std::int64_t)> progress) {
  const ComparedChecks& compared = config.compared;
  std::map<std::vector<std::size_t>, StepTimeRatio> groups;
  for (std::size_t check = 0; check < compared.checks.size(); ++check) groups[{check}];
  for (const Comparison::Set& set : compared.sets) groups[always_running(set)];
  StepTimer timer(config.run.training, backend, {1, 1, 0});
  std::int64_t done = 0;
  for (auto& [group, ratio] : groups) {
    progress(done++, std::ssize(groups));
    std::vector<CheckConfig> checks;
    for (const std::size_t check : group) checks.push_back(compared.configs[check].front());
    if (!checks.empty()) ratio = timer.ratio_with(checks, config.cost_steps, between_steps);
  }

  ComparedCosts& costs = facts.compared_costs;
  for (std::size_t check = 0; check < compared.checks.size(); ++check)
    costs.checks.push_back(groups[{check}]);
  for (const Comparison::Set& set : compared.sets) {
    StepTimeRatio& total = costs.sets.emplace_back(groups[always_running(set)]);
    for (const Comparison::Member& member : set.members) {
      if (member.every > 1 || member.sample < 1) total = total.plus(cost_of(member, costs));
    }
  }
  for (const Comparison::Member& member : compared.sets.front().members)
    facts.costs.push_back(cost_of(member, costs));
}

}  // namespace

void measure_costs(const CampaignConfig& config, const Backend& backend, CampaignFacts& facts,
                   FunctionRef<void()> between_steps,
                   FunctionRef<void(std::int64_t, std::int64_t)> progress) {
  if (config.cost_steps == 0) return;
  if (config.first_firing) return measure_compared(config, backend, facts, between_steps, progress);
  if (config.run.checks.empty()) return;
  StepTimer timer(config.run.training, backend, config.run.training.cluster);
  for (const CheckConfig& check : config.run.checks) {
    progress(std::ssize(facts.costs), std::ssize(config.run.checks));
    std::vector<CheckConfig> alone{check};
    alone.front().every = 1;
    facts.costs.push_back(timer.ratio_with(alone, config.cost_steps, between_steps)
                              .part(1 / static_cast<double>(check.every)));
  }
}

}  // namespace ringfault
