#include "ringfault/cli/print/plan_report.hpp"

#include <fmt/format.h>

#include <set>

#include "ringfault/cli/print/false_alarm_report.hpp"
#include "ringfault/cli/print/lines.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault::cli {
namespace {

using PlanJson = plan::Json;

std::string amount(const PlanJson& value) {
  return rounded_amount(value);
}

std::string goodput_text(const PlanJson& value) {
  return fmt::format("{:.2f}%", 100 * value.get<double>());
}

std::string chance_text(const PlanJson& value) {
  if (value > 0.999) return "over 99.9%";
  return percent(value);
}

std::string time_text(double seconds) {
  return format_duration(Duration(seconds));
}

std::string intervals_text(const PlanJson& figures) {
  std::vector<std::string> checks;
  for (const auto& [name, every] : figures.at("check_every").items())
    checks.push_back(fmt::format("{} every {}", name, every == 1 ? "step" : with_commas(every)));
  return checks.empty() ? "no check" : fmt::format("{}", fmt::join(checks, ", "));
}

void print_plan_risk(const PlanJson& json) {
  print_line("risk", chance_text(json.at("unseen_corruption_chance")) +
                         " that the run ends with corruption that nobody saw");
  if (const PlanJson& most = json.at("unseen_corruption_chance_at_most"); !most.is_null()) {
    print_line("", fmt::format("it could be {} (95% bound), since the coverage rests on {}",
                               chance_text(most), counted(json.at("coverage_trials"), "trial")));
  }
  print_line(
      "", fmt::format("of {} silent faults {} leave some; these checks are blind to {} of faults",
                      amount(json.at("silent_faults")), amount(json.at("escapes")),
                      percent(json.at("blind_share"))));
}

void print_plan_coverage(const PlanJson& json) {
  const PlanJson& coverage = json.at("coverage");
  const PlanJson& interval = coverage.at("interval");
  print_line(
      "catches",
      fmt::format("{} of silent faults ({}) within the {} that the checkpoints span",
                  percent(coverage.at("share")),
                  interval.is_null() ? json.at("coverage_basis").get<std::string>()
                                     : fmt::format("95% interval {} to {}", percent(interval[0]),
                                                   percent(interval[1])),
                  counted(coverage.at("within_steps"), "step")));
  const PlanJson& latency = json.at("mean_latency_steps");
  print_line("latency", latency.is_null()
                            ? "none, since no check finds a lasting fault"
                            : amount(latency) + " steps on average, for a fault that they can see");
}

void print_plan_answer(const PlanJson& json) {
  const Step every = json.at("checkpoint_every");
  print_line("plan", fmt::format("a checkpoint every {} ({}); {}", counted(every, "step"),
                                 time_text(static_cast<double>(every) *
                                           json.at("step_seconds").get<double>()),
                                 intervals_text(json)));
  print_line("goodput",
             fmt::format("{}, simulated like all figures here: {} GPU-hours are lost in {}",
                         goodput_text(json.at("goodput")), amount(json.at("gpu_hours_lost")),
                         time_text(json.at("wall_seconds"))));
  print_false_alarms(json);
  print_plan_coverage(json);
  print_plan_risk(json);
}

void print_plan_inputs(const PlanJson& json) {
  print_line(
      "job",
      fmt::format("{}, {} of {:.4g} s ({}); {} a checkpoint, {} a restart",
                  counted(json.at("gpus"), "GPU"), counted(json.at("steps"), "step"),
                  json.at("step_seconds").get<double>(), json.at("step_basis").get<std::string>(),
                  time_text(json.at("checkpoint_seconds")), time_text(json.at("restart_seconds"))));
  const double once = json.at("transient_share");
  print_line("faults",
             fmt::format("{} fail-stops; a silent fault fires in {} of steps{}",
                         amount(json.at("fail_stops")), percent(json.at("fault_probability")),
                         once > 0 ? fmt::format(", but {} of them only once", percent(once)) : ""));
  print_line("coverage", json.at("coverage_basis"));
  std::set<std::string> bases;
  for (const PlanJson& check : json.at("checks")) bases.insert(check.at("cost_basis"));
  print_line("costs", listed({bases.begin(), bases.end()}));
  print_line("escapes",
             fmt::format("each is charged {} of the run in choosing, and nothing in the goodput",
                         percent(json.at("escape_cost"))));
}

void print_plan_causes(const PlanJson& json) {
  std::vector<std::vector<std::string>> rows{{"lost to", "GPU-hours"}};
  for (const auto& [key, label] : {std::pair{"fail_stops", "fail-stops"},
                                   {"checkpoints", "writing checkpoints"},
                                   {"checks", "running checks"},
                                   {"false_alarms", "false alarms"},
                                   {"silent_rework", "silent faults: steps done again"},
                                   {"silent_replays", "silent faults: the ledger's replays"},
                                   {"silent_restarts", "silent faults: restarts"}})
    rows.push_back({label, amount(json.at("gpu_hours_lost_to").at(key))});
  print_table(rows);
}

void print_plan_checks(const PlanJson& json) {
  std::vector<std::vector<std::string>> rows{
      {"check", "every", "a run", "of a step",
       json.at("coverage_trials") > 0 ? "can blame" : "is taken to see", "false alarms a run"}};
  for (const PlanJson& check : json.at("checks")) {
    const bool runs = !check.at("every").is_null();
    rows.push_back(
        {check.at("check"),
         (runs ? with_commas(check.at("every")) : "never") + (check.at("fixed") ? ", fixed" : ""),
         time_text(check.at("seconds")), runs ? percent(check.at("step_time_penalty")) : "",
         percent(check.at("coverage")),
         fmt::format("{:.3g}, {}", check.at("false_alarm_chance").get<double>(),
                     check.at("false_alarm_basis").get<std::string>())});
  }
  print_table(rows);
}

std::vector<std::string> figures_row(const std::string& label, const PlanJson& figures) {
  if (figures.is_null()) return {label, "never ends", "", "", ""};
  return {label, goodput_text(figures.at("goodput")), amount(figures.at("gpu_hours_lost")),
          amount(figures.at("false_alarms_a_month")),
          chance_text(figures.at("unseen_corruption_chance"))};
}

void print_plan_sensitivity(const PlanJson& json) {
  std::vector<std::vector<std::string>> rows{
      {"this plan, with", "goodput", "GPU-hours lost", "false alarms", "risk",
       "planned anew: goodput, risk"},
      figures_row("the scenario's rates", json)};
  for (const PlanJson& row : json.at("sensitivity")) {
    const PlanJson& anew = row.at("replanned");
    rows.push_back(figures_row(
        fmt::format("{} x {:g}", row.at("of").get<std::string>(), row.at("factor").get<double>()),
        row.at("figures")));
    if (anew.is_null()) continue;
    rows.back().push_back(goodput_text(anew.at("goodput")) + ", " +
                          chance_text(anew.at("unseen_corruption_chance")));
  }
  rows.push_back(figures_row("the default checks", json.at("with_default_checks")));
  if (!json.at("as_given").is_null())
    rows.push_back(figures_row("the scenario's intervals", json.at("as_given")));
  print_table(rows);
}

void print_monte_carlo(const PlanJson& json) {
  const PlanJson& drawn = json.at("monte_carlo");
  std::vector<std::vector<std::string>> rows{
      {"", "by formula", fmt::format("in {} of the job", counted(drawn.at("runs"), "drawn run")),
       "95% interval"}};
  const auto add = [&](const char* label, const std::string& key, const auto& text) {
    const PlanJson& interval = drawn.at(key + "_interval");
    rows.push_back({label, text(json.at(key)), text(drawn.at(key)),
                    text(interval[0]) + " to " + text(interval[1])});
  };
  add("goodput", "goodput", goodput_text);
  add("GPU-hours lost", "gpu_hours_lost", amount);
  add("false alarms", "false_alarms_a_month", amount);
  add("risk", "unseen_corruption_chance", chance_text);
  print_table(rows);
}

}  // namespace

void print_plan(const PlanJson& json) {
  std::vector sections{print_plan_answer, print_plan_inputs, print_plan_causes, print_plan_checks,
                       print_plan_sensitivity};
  if (!json.at("monte_carlo").is_null()) sections.push_back(print_monte_carlo);
  for (const auto print_section : sections) {
    print_section(json);
    fmt::print("\n");
  }
  fmt::print("{}", json.at("tables").get<std::string>());
}

}  // namespace ringfault::cli
