#include "ringfault/plan/plan_scenario.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "ringfault/core/text.hpp"
#include "ringfault/detect/catalog/catalog.hpp"
#include "ringfault/plan/candidates.hpp"
#include "ringfault/plan/forecast.hpp"
#include "ringfault/plan/inputs.hpp"
#include "ringfault/plan/simulated_job.hpp"
#include "ringfault/sim/timed_intervals.hpp"

namespace ringfault::plan {
namespace {

constexpr Step kMostPlannedSteps = 1'000'000'000;

// `sim` ignores these keys. They are read first, so that it writes no note about them.
void read_recovery_rules(const Table& root, PlanScenario& scenario) {
  JobModel& job = scenario.job;
  scenario.gives_risk = root.table("recovery").has("risk");
  const RecoveryConfig recovery = RecoveryConfig::read(root);
  job.window = recovery.window;
  job.risk_limit = recovery.risk;
  if (!recovery.enabled)
    root.table("recovery")
        .fail("enabled", "must be true, since a plan is for a job that recovers from its alarms");
  job.keep_checkpoints =
      root.table("train").integer("keep_checkpoints", 25, {1, JobModel::kMostKept});
  if (root.has("guard") && root.table("guard").has("max_rollback"))
    job.max_rollback = root.table("guard").integer("max_rollback", 1, {1});
}

FiringRates read_firing_rates(const Table& root) {
  constexpr NumberRange kRates{1e-12, 1};
  const char* key = "fault_probability";
  const Table plan = root.table("plan");
  FiringRates rates{1e-6, 1, plan.number("transient_share", 0, {0, 1})};
  if (plan.has_table(key)) {
    const Table ends = plan.table(key);
    rates.least = ends.number("at_least", rates.least, kRates);
    rates.most = ends.number("at_most", rates.most, kRates);
    if (rates.least > rates.most) ends.fail("at_least", "is above at_most");
  } else if (plan.has(key) || root.table("sim").has(key)) {
    rates.least = rates.most = (plan.has(key) ? plan : root.table("sim")).number(key, 1, kRates);
  }
  return rates;
}

void read_times_and_limits(const Table& root, PlanScenario& scenario) {
  const Table plan = root.table("plan");
  const Table sim = root.table("sim");
  JobModel& job = scenario.job;
  job.checkpoint = plan.duration_or_zero("checkpoint_time", "10s").count();
  job.background_write = plan.duration_or_zero("background_write_time", "0s").count();
  job.load = plan.has("load_time") ? plan.duration_or_zero("load_time", "10s").count()
                                   : job.checkpoint + job.background_write;
  const Table restart = !plan.has("restart_time") && sim.has("restart_time") ? sim : plan;
  job.restart = restart.duration_or_zero("restart_time", "10min").count();
  job.escape_cost = plan.number("escape_cost", 0.5, {0, 1e6});
  scenario.cost_error = plan.number("cost_error", 2, {1, 100});
  if (plan.has("max_cost")) job.max_cost = plan.number("max_cost", 1, {1e-9, 1});
  if (plan.has("max_risk")) scenario.max_risk = plan.number("max_risk", 1, {1e-12, 1});
}

// Returns the GPU-seconds in which they were observed.
double read_observed_failures(const Table& plan, PlanScenario& scenario) {
  const Table observed = plan.table("observed");
  // Counts without their cluster and time, or the reverse, would give a rate that nobody meant.
  for (const char* key : {"gpus", "time", "fail_stops", "silent_faults"}) {
    if (plan.has("observed") && !observed.has(key)) {
      scenario.notes.push_back(
          fmt::format("{} is not given, so it is that of Llama 3's run", observed.where(key)));
    }
  }
  scenario.observed_fail_stops = observed.number("fail_stops", 413, {0, 1e12});
  scenario.observed_silent_faults = observed.number("silent_faults", 6, {0, 1e12});
  return static_cast<double>(observed.integer("gpus", 16384, {1})) *
         observed.duration("time", "54d").count();
}

CampaignEvidence read_evidence(const Table& plan, const std::filesystem::path& field_results) {
  const auto path = plan.path("campaign");
  if (path) plan.forbid("coverage", "cannot go with a campaign");
  const bool only_harmful = plan.choice("trials", "harmful", {"harmful", "all"}) == 0;
  try {
    return {CampaignFile(path.value_or(field_results)), only_harmful, path.has_value()};
  } catch (const InputError& error) {
    const char* cause = path ? "" : "is not given, and the field campaign's results are unusable: ";
    plan.fail("campaign", cause + std::string(error.what()));
  }
}

// Nothing says which faults two checks have in common, so it assumes the worst: a check sees only
// faults that every check with more coverage sees too.
void take_given_coverage(const Table& given, const CampaignEvidence& evidence,
                         PlanScenario& scenario) {
  std::vector<double> coverages;
  std::vector<std::string> shares;
  for (const CheckModel& check : scenario.job.checks) {
    coverages.push_back(
        given.number(check.name, evidence.share_seen_by(check.name).value_or(0), {0, 1}));
    shares.push_back(fmt::format("{} {}", check.name, percent(coverages.back())));
  }
  std::set<double> cuts(coverages.begin(), coverages.end());
  cuts.insert(1);
  std::vector<FaultGroup> groups;
  double low = 0;
  for (const double cut : cuts) {
    TrialOutcome outcome{cut - std::exchange(low, cut)};
    for (const double coverage : coverages) outcome.sight.push_back(coverage >= cut ? 1 : 0);
    if (outcome.trials > 0) groups.push_back({outcome});
  }
  scenario.set_faults(std::move(groups));
  scenario.coverage_basis = "given in the scenario";
  scenario.inputs.push_back({"coverage", "what the checks see", listed(shares), "assumed",
                             "[plan.coverage], and the field campaign for checks that it lacks"});
  for (const CheckDefinition& check : catalog()) {
    if (given.has(check.name) &&
        std::ranges::count(scenario.job.checks, check.name, &CheckModel::name) == 0)
      scenario.notes.push_back(
          fmt::format("plan.coverage.{} is not used, since the plan lacks that check", check.name));
  }
}

// The simulator's reader refuses unknown keys, and which of these are known depends on its checks.
void read_keys_by_check(const Table& plan) {
  for (const auto& [key, most] : {std::pair{"coverage", 1.0}, {"false_alarms", 1e18}}) {
    for (const CheckDefinition& check : catalog()) {
      if (plan.has(key) && plan.table(key).has(check.name))
        plan.table(key).number(check.name, 0, {0, most});
    }
  }
}

void set_steps(const Table& plan, Duration step, JobModel& job) {
  job.step = step.count();
  const double steps = plan.duration("duration", "54d") / step;
  if (steps < 1 || steps > kMostPlannedSteps) {
    plan.fail("duration", fmt::format("gives {:.3g} steps, and must give from 1 to {}", steps,
                                      with_commas(kMostPlannedSteps)));
  }
  job.steps = std::llround(steps);
}

void read_checkpoint_interval(const Table& train, PlanScenario& scenario) {
  const JobModel& job = scenario.job;
  const Step every = std::min(train.integer("checkpoint_every", 20, {1}), job.steps);
  const Step shortest = shortest_checkpoint_interval(job);
  if (scenario.gives_checkpoint && every < shortest) {
    train.fail("checkpoint_every", fmt::format("is {}, but plan.background_write_time lasts {}",
                                               counted(every, "step"), with_commas(shortest)));
  }
  scenario.given.checkpoint = std::max(every, shortest);
}

void rate_left_out_checks(const CampaignEvidence& evidence, PlanScenario& scenario) {
  for (PlanScenario::LeftOut& out : scenario.left_out) {
    out.coverage = evidence.share_seen_by(out.check);
    if (out.check != "recompute" || scenario.guarded.recomputes || !(out.coverage > 0)) continue;
    scenario.notes.push_back(fmt::format(
        "if the job has activation checkpointing, set model.recompute = true: the check recompute "
        "saw {} of the campaign's faults",
        percent(*out.coverage)));
  }
}

}  // namespace

void PlanScenario::set_faults(std::vector<FaultGroup> groups) {
  faults = std::move(groups);
  job.kinds = kinds_of(faults, rates);
}

JobModel PlanScenario::coarse_job() const {
  constexpr std::size_t kManyKinds = 40;
  JobModel coarse = job;
  if (job.kinds.size() < kManyKinds) return coarse;
  coarse.kinds = kinds_of(faults, rates, 2);
  coarse.stretch_ratio = 2;
  return coarse;
}

void PlanScenario::leave_out(std::size_t check, const std::string& why) {
  left_out.push_back({job.checks[check].name, why});
  const auto erase_from = [check](auto& list) { list.erase(list.begin() + check); };
  erase_from(job.checks);
  erase_from(checks);
  erase_from(given.checks);
  erase_from(fixed.checks);
}

void PlanScenario::refuse_if_endless(const Intervals& chosen) const {
  constexpr double kLeastGoodput = 0.01;
  if (Forecast::of(job, chosen).goodput >= kLeastGoodput) return;
  throw InputError(fmt::format(
      "{}: the goodput would be under {}, so the job would hardly end: it has {:.3g} fail-stops "
      "and {:.3g} silent faults an hour, a step takes {}, a checkpoint {} and a restart {}; check "
      "those figures, any link that goes down, and the intervals that plan.fixed holds",
      origin, percent(kLeastGoodput), job.fail_stop_rate * 3600, job.silent_rate * 3600,
      format_duration(Duration(job.step)), format_duration(Duration(job.checkpoint)),
      format_duration(Duration(job.restart))));
}

void PlanScenario::set_false_alarms(std::size_t check, const analysis::FalseAlarms& alarms) {
  checks[check].false_alarms = alarms;
  job.checks[check].false_alarm = alarms.chance.value;
  job.checks[check].clears = alarms.cleared;
  job.checks[check].barred = !alarms.is_known() || alarms.noisy;
}

PlanScenario PlanScenario::read(Document& document, const std::filesystem::path& field_results,
                                const Collectives& collectives) {
  const Table root = document.root();
  const Table plan = root.table("plan");
  PlanScenario scenario{.guarded = GuardedJob::read(root), .origin = root.where("plan")};
  JobModel& job = scenario.job;
  scenario.gives_checkpoint = root.table("train").has("checkpoint_every");
  const sim::TimedIntervals timed(document);
  const CampaignEvidence evidence = read_evidence(plan, field_results);
  const Candidates candidates(document, evidence, scenario);
  read_recovery_rules(root, scenario);
  read_times_and_limits(root, scenario);
  scenario.rates = read_firing_rates(root);
  const double observed_gpu_seconds = read_observed_failures(plan, scenario);
  read_keys_by_check(plan);
  const Duration duration = plan.duration("duration", "54d");
  const std::vector<std::string> measured = read_measured_keys(plan);

  const SimulatedJob simulated = SimulatedJob::of(document, collectives, duration, scenario);
  set_steps(plan, simulated.step, job);
  job.slowdown = job.step / scenario.clean_step;
  timed.write_steps(document, simulated.step);
  read_checkpoint_interval(root.table("train"), scenario);
  job.gpus = simulated.config.topology.cluster().ranks();
  scenario.rate_of_one_failure = job.gpus / observed_gpu_seconds;
  job.fail_stop_rate =
      scenario.observed_fail_stops * scenario.rate_of_one_failure + scenario.link_failure_rate;
  job.silent_rate = scenario.observed_silent_faults * scenario.rate_of_one_failure;
  scenario.seed = simulated.config.seed;
  scenario.guarded.dims = simulated.config.workload.dims();
  if (const auto& model = simulated.config.workload.model()) {
    scenario.guarded.has_fp8_products = model->fp8;
    scenario.guarded.context = model->context;
  }
  job.replays = scenario.guarded.can_replay();

  candidates.add_to(scenario, document, simulated);
  evidence.choose_checks(scenario);
  if (plan.has("coverage")) {
    take_given_coverage(plan.table("coverage"), evidence, scenario);
  } else {
    evidence.apply_to(scenario);
  }
  rate_left_out_checks(evidence, scenario);
  describe_inputs(root, measured, scenario);
  if (!collectives.measured.empty())
    scenario.inputs.push_back(
        {"collectives", "the collectives' time", collectives.measured, "measured", "--calibrate"});
  return scenario;
}

}  // namespace ringfault::plan
