#include "ringfault/campaign/baseline.hpp"

#include <limits>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

void add_step(const Monitor& monitor, const std::vector<CheckConfig>& checks,
              CampaignRecord& record) {
  record.checks.resize(checks.size());
  for (std::size_t i = 0; i < checks.size(); ++i) {
    CheckRecord& check = record.checks[i];
    check.scores.push_back(score_of(monitor, i));
    for (const Alarm& alarm : monitor.alarms()) {
      if (alarm.check == checks[i].name) count_false_alarm(alarm.nodes, check);
    }
  }
  ++record.steps;
}

}  // namespace

FaultFreeRun::FaultFreeRun(const RunConfig& config, const Machine& machine,
                           const ComparedChecks& compared)
    : trainer_(config.training, machine),
      monitor_(config.checks, trainer_, Flow::go_on),
      compared_(compared, trainer_, ComparedMonitors::Which::those_with_a_history),
      passes_(config.training.cluster.ranks()) {
  trainer_.taps().attach(monitor_);
  trainer_.taps().attach(*this);
}

void FaultFreeRun::advance() {
  trainer_.run_step(++step_);
}

void FaultFreeRun::pass(const Work& work, Tensor /*gradient*/, Next next) {
  if (work.gpu == trainer_.placement().gpus()[work.holder]) ++passes_[work.holder];
  next();
}

std::uint64_t state_fingerprint(Trainer& trainer) {
  std::vector<std::uint64_t> by_rank;
  trainer.gather(by_rank, [](Replica& replica, Rank /*rank*/) {
    return replica.state_fingerprint() + replica.updates;
  });
  return fingerprint::of(std::as_bytes(std::span(by_rank)));
}

double score_of(const Monitor& monitor, std::size_t check) {
  return monitor.scores()[check].value_or(std::numeric_limits<double>::quiet_NaN());
}

CampaignRecord run_clean(const CampaignConfig& config, std::int64_t number, const Machine& machine,
                         FunctionRef<void()> between_steps) {
  const RunConfig clean = config.clean_config(number);
  FaultFreeRun run(clean, machine);
  CampaignRecord record{.number = number};
  while (run.step() < clean.training.last_step) {
    between_steps();
    run.advance();
    add_step(run.monitor(), clean.checks, record);
  }
  record.fingerprint = hex(state_fingerprint(run.trainer()));
  return record;
}

Baseline::Baseline(const CampaignConfig& config, const Machine& machine, const std::set<Step>& ends,
                   FunctionRef<void()> between_steps) {
  FaultFreeRun run(config.run, machine, config.compared);
  states.push_back(state_fingerprint(run.trainer()));
  while (run.step() < config.run.training.steps) {
    between_steps();
    run.advance();
    add_step(run.monitor(), config.run.checks, record);
    states.push_back(state_fingerprint(run.trainer()));
    gradients.push_back(run.trainer().readings().front().gradient);
    for (const Alarm& alarm : run.monitor().alarms()) alarms.emplace(run.step(), alarm.check);
    if (ends.contains(run.step() + config.horizon)) {
      for (const std::size_t check : run.compared().without_score()) still_learning.insert(check);
    }
    if (!ends.contains(run.step())) continue;
    if (!ends_at.emplace(run.step(), FinalState::of(run.trainer())).first->second.finite) {
      throw RunError("the fault-free run is not finite at step " + std::to_string(run.step()) +
                     ", so no trial can be judged");
    }
  }
  record.fingerprint = hex(fingerprint::of(std::as_bytes(std::span(states))));
}

}  // namespace ringfault
