#include "ringfault/plan/plan_scenario.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "ringfault/core/text.hpp"
#include "ringfault/detect/catalog/catalog.hpp"
#include "ringfault/plan/forecast.hpp"
#include "ringfault/recover/policy/rollback_risk.hpp"
#include "ringfault/sim/simulation.hpp"

namespace ringfault::plan {
namespace {

constexpr Step kMostPlannedSteps = 1'000'000'000;

// `sim` ignores these keys. They are read first, so that it writes no note about them.
void read_recovery_rules(const Table& root, JobModel& job) {
  const RecoveryConfig recovery = RecoveryConfig::read(root);
  job.window = recovery.window;
  job.risk_limit = recovery.risk;
  if (!recovery.enabled)
    root.table("recovery").fail("enabled", "a plan is for a job that recovers from its alarms");
  job.keep_checkpoints =
      root.table("train").integer("keep_checkpoints", 25, {1, JobModel::kMostKept});
}

// The rates are for one GPU.
void read_times_and_rates(const Table& root, PlanScenario& scenario) {
  const Table plan = root.table("plan");
  const Table sim = root.table("sim");
  JobModel& job = scenario.job;
  const auto source = [&](const char* key) { return !plan.has(key) && sim.has(key) ? sim : plan; };
  job.checkpoint = plan.duration_or_zero("checkpoint_time", "10s").count();
  job.load =
      plan.has("load_time") ? plan.duration_or_zero("load_time", "10s").count() : job.checkpoint;
  job.restart = source("restart_time").duration_or_zero("restart_time", "10min").count();
  job.escape_cost = plan.number("escape_cost", 0.5, {0, 1e6});
  scenario.fault_probability =
      source("fault_probability").number("fault_probability", 0.1, {1e-12, 1});
  scenario.transient_share = plan.number("transient_share", 0, {0, 1});

  const Table observed = plan.table("observed");
  // Counts without their cluster and time, or the reverse, would give a rate that nobody meant.
  for (const char* key : {"gpus", "time", "fail_stops", "silent_faults"}) {
    if (plan.has("observed") && !observed.has(key)) {
      scenario.notes.push_back(
          fmt::format("{} is not given, so it is that of Llama 3's run", observed.where(key)));
    }
  }
  const double gpu_seconds = static_cast<double>(observed.integer("gpus", 16384, {1})) *
                             observed.duration("time", "54d").count();
  job.fail_stop_rate = observed.number("fail_stops", 413, {0, 1e12}) / gpu_seconds;
  job.silent_rate = observed.number("silent_faults", 6, {0, 1e12}) / gpu_seconds;
}

// Nothing says which faults two checks have in common, so it assumes the worst: a check sees only
// faults that every check with more coverage sees too.
void read_coverage(const Table& plan, PlanScenario& scenario) {
  std::vector<double> coverages;
  std::vector<std::string> assumed;
  for (const CheckModel& check : scenario.job.checks) {
    const Table table = plan.table("coverage");
    const bool given = table.has(check.name);
    coverages.push_back(
        table.number(check.name, definition_of(check.name).assumed_coverage, {0, 1}));
    if (!given) assumed.push_back(fmt::format("{} for {}", percent(coverages.back()), check.name));
  }
  std::set<double> cuts(coverages.begin(), coverages.end());
  cuts.insert(1);
  std::vector<FaultKind> kinds;
  double low = 0;
  for (const double cut : cuts) {
    FaultKind& kind = kinds.emplace_back(FaultKind{.share = cut - std::exchange(low, cut)});
    for (const double coverage : coverages) kind.sight.push_back(coverage >= cut ? 1 : 0);
  }
  scenario.set_coverage(std::move(kinds));
  scenario.coverage_basis = assumed.empty() ? "given in the scenario" : "assumed, not measured";
  if (assumed.empty()) return;
  scenario.notes.push_back(fmt::format(
      "the coverage is assumed to be {}; give plan.campaign or [plan.coverage]", listed(assumed)));
}

void add_check(const Table& root, const sim::CheckCost& cost, Duration time,
               PlanScenario& scenario) {
  JobModel& job = scenario.job;
  const Table alarms = root.table("plan").table("false_alarms");
  const CheckDefinition& definition = definition_of(cost.name);
  // 1 is the bound on rounding, and below it a healthy run can raise an alarm.
  const bool statistical = cost.limit.kind == Limit::Kind::statistical ||
                           (cost.limit.kind == Limit::Kind::bound && cost.limit.threshold < 1);
  PlanScenario::CheckFacts& facts = scenario.checks.emplace_back();
  facts.cost = cost;
  facts.origin = root.table("checks").where(cost.name);
  job.checks.push_back({.name = cost.name,
                        .seconds = time.count(),
                        .lasting = definition.persistence == CheckDefinition::Persistence::lasts,
                        .audits = cost.chances() == 2,
                        .usual_every = default_interval(cost.name).value_or(0)});
  const char* unless_given = statistical ? "assumed" : "none by design";
  const char* basis = alarms.has(cost.name) ? "given" : unless_given;
  const double steps_a_month = analysis::kMonthSeconds / job.step;
  const double chance =
      alarms.number(cost.name, statistical ? 1 : 0, {0, steps_a_month}) / steps_a_month;
  scenario.set_false_alarms(job.checks.size() - 1,
                            {{chance, {chance, chance}}, definition.clears_its_alarms, basis});
  scenario.given.checks.push_back(cost.every > job.steps ? Intervals::kNever : cost.every);
}

// Returns those that a [checks] table lacked.
std::set<std::string> add_default_checks(Document& document,
                                         const std::map<std::string, std::string>& measured) {
  const bool has_table = document.root().has("checks");
  std::set<std::string> added;
  for (const CheckDefinition& check : catalog()) {
    const std::string& name = check.name;
    if (!check.is_default ||
        (document.root().has("checks") && document.root().table("checks").has(name)))
      continue;
    document.set(
        fmt::format("checks.{}={}", name, measured.contains(name) ? measured.at(name) : "{}"),
        "by default,");
    if (has_table) added.insert(name);
  }
  return added;
}

void read_fixed(const Table& plan, PlanScenario& scenario) {
  std::vector<std::string> names{"checkpoint"};
  for (const PlanScenario::CheckFacts& check : scenario.checks) {
    if (!check.added) names.push_back(check.cost.name);
  }
  const std::vector<std::string> fixed = plan.choices("fixed", {}, names);
  scenario.fixed.checkpoint = std::ranges::count(fixed, "checkpoint") > 0;
  for (const CheckModel& check : scenario.job.checks)
    scenario.fixed.checks.push_back(std::ranges::count(fixed, check.name) > 0);
}

// Returns the step time, unless it is to be simulated.
std::optional<Duration> read_step_time(Document& document, PlanScenario& scenario) {
  const Table plan = document.root().table("plan");
  const bool has_compute = document.root().table("sim").has("compute_time");
  if (has_compute && !plan.has("step_time")) {
    scenario.step_basis = "simulated";
    return std::nullopt;
  }
  scenario.step_basis = plan.has("step_time") ? "given" : "assumed";
  const Duration step = plan.duration("step_time", "5s");
  // A replay is then priced at the whole step time.
  if (!has_compute)
    document.set(fmt::format("sim.compute_time={}s", step.count()), "plan.step_time, as");
  return step;
}

// The simulator's reader refuses unknown keys, and which of these are known depends on its checks.
void read_keys_by_check(const Table& root) {
  const Table plan = root.table("plan");
  std::vector<std::string> names;
  for (const CheckDefinition& check : catalog()) names.push_back(check.name);
  names.emplace_back("checkpoint");
  plan.choices("fixed", {}, names);
  if (plan.path("campaign")) {
    plan.forbid("coverage", "cannot go with a campaign");
    plan.choice("trials", "harmful", {"harmful", "all"});
  } else {
    plan.forbid("trials", "needs a campaign");
  }
  for (const char* key : {"coverage", "false_alarms"}) {
    for (const CheckDefinition& check : catalog()) {
      if (plan.has(key) && plan.table(key).has(check.name))
        plan.table(key).number(check.name, 0, {});
    }
  }
}

}  // namespace

std::string scoring_of(const Table& root, const CheckSettings& check) {
  if (check.limit.key == "tolerance")
    return check.limit.threshold > 0 ? "a tolerance" : "no tolerance";
  const std::string keys = root.table("checks")
                               .table(check.name)
                               .inline_text({"every", "threshold", "sample", "third_opinion"});
  // The keys come in the scenario's order, each after a comma.
  std::set<std::string> sorted;
  for (const std::string_view key : split(keys, ',')) sorted.emplace(trimmed(key));
  sorted.erase("");
  return fmt::format("{}", fmt::join(sorted, ", "));
}

void PlanScenario::set_coverage(std::vector<FaultKind> kinds) {
  job.kinds.clear();
  for (FaultKind& kind : kinds) {
    for (std::size_t i = 0; i < checks.size(); ++i) kind.sight[i] *= checks[i].cost.sample;
    job.kinds.push_back({kind.share * (1 - transient_share), fault_probability, kind.sight});
    job.kinds.push_back({kind.share * transient_share, 0, kind.sight});
  }
  std::erase_if(job.kinds, [](const FaultKind& kind) { return kind.share == 0; });
}

void PlanScenario::refuse_if_endless(const Intervals& chosen) const {
  constexpr double kLeastGoodput = 0.01;
  if (Forecast::of(job, chosen).goodput >= kLeastGoodput) return;
  throw InputError(fmt::format(
      "{}: the goodput would be under {}, so the job would hardly end: it has {:.3g} fail-stops "
      "and {:.3g} silent faults an hour, a step takes {}, a checkpoint {} and a restart {}; see to "
      "those, and to what plan.fixed holds",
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

PlanScenario PlanScenario::read(Document& document,
                                const std::map<std::string, std::string>& measured) {
  const Table root = document.root();
  const Table plan = root.table("plan");
  PlanScenario scenario{.origin = root.where("plan")};
  JobModel& job = scenario.job;
  const std::set<std::string> added = add_default_checks(document, measured);
  std::map<std::string, std::string> keys;
  for (const CheckDefinition& definition : catalog()) {
    const std::string& check = definition.name;
    if (root.table("checks").has(check))
      keys[check] = root.table("checks").table(check).inline_text({"every"});
  }
  scenario.gives_checkpoint = root.table("train").has("checkpoint_every");
  scenario.gives_risk = root.table("recovery").has("risk");
  read_recovery_rules(root, job);
  read_times_and_rates(root, scenario);
  read_keys_by_check(root);
  const Duration duration = plan.duration("duration", "54d");
  const std::optional<Duration> step = read_step_time(document, scenario);

  if (!root.table("sim").has("gradient_size"))
    scenario.notes.emplace_back("sim.gradient_size is not given, so the checks scan 1 GiB a GPU");

  const sim::SimConfig simulated = sim::SimConfig::read(document, Reader::plan);
  const sim::SimResult result = sim::Simulation(simulated, false).run();
  Duration unchecked = result.mean_step;
  for (const sim::CheckResult& check : result.checks)
    unchecked -= result.clean_step * check.penalty;
  job.step = step.value_or(unchecked).count();
  if (const double steps = duration.count() / job.step; steps < 1 || steps > kMostPlannedSteps) {
    plan.fail("duration", fmt::format("gives {:.3g} steps, and must give from 1 to {}", steps,
                                      with_commas(kMostPlannedSteps)));
  }
  job.steps = std::llround(duration.count() / job.step);
  job.gpus = simulated.topology.cluster().ranks();
  job.fail_stop_rate *= job.gpus;
  job.silent_rate *= job.gpus;
  scenario.seed = simulated.seed;
  scenario.given.checkpoint = std::min(simulated.checkpoint_every, job.steps);
  scenario.notes.insert(scenario.notes.end(), result.notes.begin(), result.notes.end());
  if (step && (!simulated.links.empty() || simulated.workload.varies()))
    scenario.notes.emplace_back(
        "the step time is not simulated, so links and jitter do not change it");
  for (std::size_t i = 0; i < simulated.checks.size(); ++i) {
    add_check(root, simulated.checks[i], result.checks[i].time_per_run, scenario);
    scenario.checks.back().keys = keys.at(simulated.checks[i].name);
    scenario.checks.back().scoring = scoring_of(root, simulated.checks[i]);
    scenario.checks.back().added = added.contains(simulated.checks[i].name);
    if (scenario.checks.back().added) scenario.given.checks.back() = Intervals::kNever;
  }
  read_fixed(plan, scenario);
  if (!plan.has("campaign")) read_coverage(plan, scenario);
  if (simulated.topology.cluster().nodes < 3)
    scenario.notes.emplace_back(
        "with fewer than three nodes most alarms blame nobody, which the plan leaves out");
  for (const CheckDefinition& definition : catalog()) {
    const std::string& check = definition.name;
    if (!keys.contains(check) && plan.has("coverage") && plan.table("coverage").has(check))
      scenario.notes.push_back(
          fmt::format("plan.coverage.{} is not used, since [checks] lacks it", check));
  }
  return scenario;
}

}  // namespace ringfault::plan
