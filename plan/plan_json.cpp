#include "ringfault/plan/plan_json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ringfault/plan/coverage.hpp"
#include "ringfault/plan/forecast.hpp"

namespace ringfault::plan {
namespace {

// Past these the forecast and the Monte Carlo can part.
constexpr double kMostOverlap = 0.05, kFewestIntervals = 100;

double gpu_hours(const JobModel& job, double seconds) {
  return seconds * job.gpus / 3600;
}

// A fault must be found while a checkpoint from before it is still kept.
Json json_of_coverage(const PlanScenario& scenario, const Intervals& intervals) {
  const JobModel& job = scenario.job;
  const Step within = std::min(job.steps, (job.keep_checkpoints - 1) * intervals.checkpoint);
  const double share = share_caught(job, intervals, within);
  const auto trials = static_cast<double>(scenario.trials);
  const Interval interval = wilson_interval(share * trials, trials);
  return {{"share", share},
          {"interval", trials > 0 ? Json{interval.low, interval.high} : Json()},
          {"within_steps", within}};
}

// Null for a job that never ends.
Json json_of_figures(const PlanScenario& scenario, const Intervals& intervals) {
  const JobModel& job = scenario.job;
  const Forecast forecast = Forecast::of(job, intervals);
  if (forecast.cost == Forecast::kEndlessCost) return nullptr;
  const auto hours = [&](double seconds) { return gpu_hours(job, seconds); };
  Json every = Json::object();
  analysis::MonthlyAlarms alarms(job.step);
  for (std::size_t i = 0; i < job.checks.size(); ++i) {
    if (intervals.checks[i] == Intervals::kNever) continue;
    every[job.checks[i].name] = intervals.checks[i];
    alarms.add(scenario.checks[i].false_alarms, intervals.checks[i]);
  }
  Json json{{"checkpoint_every", intervals.checkpoint},
            {"check_every", every},
            {"goodput", forecast.goodput},
            {"wall_seconds", forecast.wall_seconds},
            {"gpu_hours_lost", hours(forecast.lost.total())},
            {"gpu_hours_lost_to",
             {{"checks", hours(forecast.lost.checks)},
              {"checkpoints", hours(forecast.lost.checkpoints)},
              {"false_alarms", hours(forecast.lost.false_alarms)},
              {"fail_stops", hours(forecast.lost.fail_stops)},
              {"silent_rework", hours(forecast.lost.rework)},
              {"silent_replays", hours(forecast.lost.replays)},
              {"silent_restarts", hours(forecast.lost.restarts)}}},
            {"coverage", json_of_coverage(scenario, intervals)},
            {"unseen_corruption_chance", forecast.unseen_chance()},
            {"fail_stops", forecast.fail_stops},
            {"silent_faults", forecast.silent_faults},
            {"recoveries", forecast.recoveries},
            {"escapes", forecast.escapes},
            {"overlap", forecast.overlap},
            {"mean_latency_steps", json_number(mean_latency(scenario, intervals))},
            {"gpu_hours_charged_for_escapes", hours(forecast.cost - forecast.lost.total())}};
  json.update(alarms.to_json());
  return json;
}

Json json_of_sensitivity(const PlanScenario& scenario, const Intervals& chosen, ThreadPool& pool) {
  std::vector<Json> rows;
  std::vector<PlanScenario> others;
  const auto add = [&](const char* what, double factor, const auto& change) {
    change(others.emplace_back(scenario).job, factor);
    rows.push_back(
        {{"of", what}, {"factor", factor}, {"figures", json_of_figures(others.back(), chosen)}});
  };
  for (const double factor : {0.5, 2.0, 10.0})
    add("silent_faults", factor, [](JobModel& job, double by) { job.silent_rate *= by; });
  for (const double factor : {0.5, 2.0})
    add("fail_stops", factor, [](JobModel& job, double by) { job.fail_stop_rate *= by; });
  add("fault_probability", 0.1, [](JobModel& job, double by) {
    for (FaultKind& kind : job.kinds) kind.probability *= by;
  });
  if (scenario.job.keep_checkpoints <= JobModel::kMostKept / 4) {
    add("keep_checkpoints", 4,
        [](JobModel& job, double by) { job.keep_checkpoints *= std::llround(by); });
  }
  pool.for_each(static_cast<int>(others.size()), [&](int i) {
    rows[i]["replanned"] =
        json_of_figures(others[i], improved_intervals(others[i].job, chosen, scenario.fixed));
  });
  return rows;
}

Json json_of_checks(const PlanScenario& scenario, const Intervals& chosen) {
  const JobModel& job = scenario.job;
  // The scenario's own checks come first.
  std::vector<std::size_t> order(job.checks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return scenario.checks[i].added; });
  Json list = Json::array();
  for (const std::size_t i : order) {
    double coverage = 0;
    for (const FaultKind& kind : job.kinds) coverage += kind.sight[i] > 0 ? kind.share : 0;
    const bool runs = chosen.checks[i] != Intervals::kNever;
    const double rate = runs ? 1 / (static_cast<double>(chosen.checks[i]) * job.step) : 0;
    list.push_back({{"check", job.checks[i].name},
                    {"every", runs ? Json(chosen.checks[i]) : Json()},
                    {"fixed", scenario.fixed.checks[i]},
                    {"seconds", job.checks[i].seconds},
                    {"step_time_penalty", job.checks[i].seconds * rate},
                    {"cost_basis", scenario.checks[i].cost.basis},
                    {"coverage", std::min(coverage, 1.0)},
                    {"false_alarm_chance", job.checks[i].false_alarm},
                    {"false_alarm_basis", scenario.checks[i].false_alarms.basis}});
  }
  return list;
}

// A campaign in which nothing got through has not shown that nothing can.
Json unseen_at_most(const PlanScenario& scenario, const Forecast& forecast, double blind) {
  if (scenario.trials == 0) return nullptr;
  const auto trials = static_cast<double>(scenario.trials);
  const double more =
      scenario.coverage_is_lower_bound ? 0 : wilson_interval(blind * trials, trials).high - blind;
  return -std::expm1(-forecast.escapes - more * forecast.silent_faults);
}

std::string pasteable_tables(const PlanScenario& scenario, const Intervals& chosen) {
  const JobModel& job = scenario.job;
  std::string text = fmt::format(
      "[train]\ncheckpoint_every = {}\nkeep_checkpoints = {}\n\n[recovery]\nwindow = \"{}\"\n{}\n"
      "[checks]\n",
      chosen.checkpoint, job.keep_checkpoints,
      job.window == Window::ledger ? "ledger" : "last_clean",
      scenario.gives_risk ? fmt::format("risk = {}\n", job.risk_limit) : "");
  for (std::size_t i = 0; i < job.checks.size(); ++i) {
    if (chosen.checks[i] == Intervals::kNever) continue;
    text += fmt::format("{} = {{ every = {}{} }}\n", job.checks[i].name, chosen.checks[i],
                        scenario.checks[i].keys);
  }
  return text;
}

std::vector<std::string> notes_on(const PlanScenario& scenario, const Intervals& chosen,
                                  const Forecast& forecast) {
  std::vector<std::string> notes = scenario.notes;
  const auto doubt = [&](const std::string& cause) {
    notes.push_back(cause + ", so the formulas may be off by more than 2%; try --monte-carlo");
  };
  if (forecast.overlap > kMostOverlap)
    doubt(fmt::format("silent faults overlap, with {:.2g} more beginning during each",
                      forecast.overlap));
  if (static_cast<double>(scenario.job.steps) <
      kFewestIntervals * static_cast<double>(chosen.checkpoint))
    doubt(fmt::format("the job writes fewer than {} checkpoints", kFewestIntervals));
  if (scenario.gives_checkpoint &&
      Forecast::of(scenario.job, scenario.given).cost == Forecast::kEndlessCost)
    notes.emplace_back("with the scenario's own intervals the job would never end");
  if (!all_nested(chosen) || (scenario.gives_checkpoint && !all_nested(scenario.given)))
    doubt("some of the scenario's checks have intervals that do not divide each other");
  return notes;
}

}  // namespace

Json to_json(const PlanScenario& scenario, const Intervals& chosen, ThreadPool& pool) {
  const JobModel& job = scenario.job;
  const Forecast forecast = Forecast::of(job, chosen);
  const double blind = blind_share(job, chosen);
  Json json{{"simulated", true},
            {"gpus", job.gpus},
            {"steps", job.steps},
            {"step_seconds", job.step},
            {"step_basis", scenario.step_basis},
            {"checkpoint_seconds", job.checkpoint},
            {"restart_seconds", job.restart},
            {"fault_probability", scenario.fault_probability},
            {"transient_share", scenario.transient_share},
            {"escape_cost", job.escape_cost},
            {"coverage_basis", scenario.coverage_basis},
            {"coverage_trials", scenario.trials}};
  json.update(json_of_figures(scenario, chosen));
  json.update(
      {{"blind_share", blind},
       {"unseen_corruption_chance_at_most", unseen_at_most(scenario, forecast, blind)},
       {"checks", json_of_checks(scenario, chosen)},
       {"as_given", scenario.gives_checkpoint ? json_of_figures(scenario, scenario.given) : Json()},
       {"with_default_checks",
        json_of_figures(scenario, default_intervals(job, chosen.checkpoint))},
       {"sensitivity", json_of_sensitivity(scenario, chosen, pool)},
       {"monte_carlo", nullptr},
       {"tables", pasteable_tables(scenario, chosen)},
       {"notes", notes_on(scenario, chosen, forecast)}});
  return json;
}

Json to_json(const JobModel& job, const Intervals& chosen, const MonteCarlo& drawn) {
  Json json{{"runs", drawn.runs}};
  const auto add = [&](const std::string& name, MonteCarlo::Estimate estimate, const auto& scale) {
    const double low = scale(estimate.interval.low);
    const double high = scale(estimate.interval.high);
    json[name] = scale(estimate.mean);
    json[name + "_interval"] = {std::min(low, high), std::max(low, high)};
  };
  const double useful = job.useful_seconds();
  add("goodput", drawn.lost_seconds, [&](double lost) { return useful / (useful + lost); });
  add("gpu_hours_lost", drawn.lost_seconds, [&](double lost) { return gpu_hours(job, lost); });
  add("false_alarms_a_month", drawn.false_alarms, [&](double count) {
    return count / (drawn.steps_run.mean * job.step) * analysis::kMonthSeconds;
  });
  add("unseen_corruption_chance", drawn.unseen_chance, std::identity());
  add("recoveries", drawn.recoveries, std::identity());
  add("escapes", drawn.escapes, std::identity());
  const double lost = drawn.lost_seconds.mean;
  json["forecast_error"] =
      lost > 1e-9 * useful ? Json(Forecast::of(job, chosen).lost.total() / lost - 1) : Json();
  return json;
}

}  // namespace ringfault::plan
