#include <fmt/format.h>

#include "ringfault/analysis/plan_text.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault::analysis {
namespace {

using PlanFields = nlohmann::ordered_json;

PlanTable checks_table(const PlanFields& plan) {
  const std::int64_t trials = plan.at("coverage_trials");
  TextTable rows{{"check", "every", "sample", "threshold", "adds to a clean step",
                  trials > 0 ? "sees, of " + counted(trials, "trial") : "is taken to see",
                  "false alarms each time"}};
  for (const PlanFields& check : plan.at("checks")) {
    const bool runs = !check.at("every").is_null();
    rows.push_back(
        {check.at("check"),
         (runs ? with_commas(check.at("every")) : "never") + (check.at("fixed") ? ", fixed" : ""),
         percent(check.at("sample")), fmt::format("{:g}", check.at("threshold").get<double>()),
         runs ? with_interval(check, "step_time_penalty", chance_text) : "",
         with_interval(check, "coverage", chance_text),
         fmt::format("{:.3g}, {}", check.at("false_alarm_chance").get<double>(),
                     check.at("false_alarm_basis").get<std::string>())});
  }
  return {
      "The checks",
      "What a check sees is of a run that meets the fault, at a sample of 100%. A default check "
      "stays even if it saw nothing, since it is for faults that the campaign lacks.",
      rows};
}

PlanTable left_out_table(const PlanFields& plan) {
  TextTable rows{{"left out", "it would see", "why"}};
  for (const PlanFields& row : plan.at("left_out")) {
    const PlanFields& coverage = row.at("coverage");
    rows.push_back(
        {row.at("check"), coverage.is_null() ? "" : chance_text(coverage), row.at("why")});
  }
  return {"Checks that are left out",
          "The shares are of the same trials. The plan counts nothing for these checks.",
          folded(rows)};
}

PlanTable bad_gpu_table(const PlanFields& plan) {
  TextTable rows{{"a GPU errs once in"},   {"steps unseen"},
                 {"time unseen"},          {"GPU-hours trained meanwhile"},
                 {"GPU-hours to recover"}, {"chance that corruption stays"}};
  for (const PlanFields& gpu : plan.at("bad_gpu")) {
    const bool is_seen = !gpu.at("unseen_steps").is_null();
    const auto if_seen = [&](const char* key) {
      return is_seen ? with_interval(gpu, key, rough_amount) : "no end";
    };
    const double steps = is_seen ? gpu.at("unseen_steps").get<double>() : 0;
    rows[0].push_back(counted(gpu.at("errs_once_in"), "step"));
    rows[1].push_back(if_seen("unseen_steps"));
    rows[2].push_back(is_seen
                          ? format_duration(Duration(steps * plan.at("step_seconds").get<double>()))
                          : "no end");
    rows[3].push_back(if_seen("gpu_hours_corrupted"));
    rows[4].push_back(with_interval(gpu, "gpu_hours_lost", rough_amount));
    rows[5].push_back(with_interval(gpu, "escape_chance", chance_text));
  }
  return {"One bad GPU",
          "Means, from its first error on. The first three rows are of the faults that a check can "
          "see, in a job without end, and count an error that is seen at once as 0. A GPU whose "
          "first error is missed "
          "goes unseen at least until it errs again.",
          rows};
}

PlanTable links_table(const PlanFields& plan) {
  const PlanFields& links = plan.at("links");
  if (links.is_null()) return {};
  return {
      "Bad links",
      fmt::format(
          "Simulated for {} of {}, against the same steps with sound links. Each link is given "
          "as if it were the only bad one. The goodput takes steps as they are, so "
          "this cost comes on top.{}",
          with_commas(links.at("simulated_steps")), counted(links.at("steps"), "step"),
          links.at("fail_stops") > 0 ? " The table leaves out the fail-stops that the links cause."
                                     : ""),
      link_costs(links)};
}

PlanTable causes_table(const PlanFields& plan) {
  TextTable rows{{"lost to", "GPU-hours"}};
  for (const auto& [key, label] : {std::pair{"fail_stops", "fail-stops"},
                                   {"checkpoints", "writing checkpoints"},
                                   {"checks", "running checks"},
                                   {"false_alarms", "false alarms"},
                                   {"silent_rework", "silent faults: steps done again"},
                                   {"silent_replays", "silent faults: the ledger's replays"},
                                   {"silent_restarts", "silent faults: restarts"}}) {
    if (const double hours = plan.at("gpu_hours_lost_to").at(key); hours > 0)
      rows.push_back({label, rounded_amount(hours)});
  }
  return {"Where the time goes", "Expected in the whole job.", rows};
}

PlanTable inputs_table(const PlanFields& plan) {
  TextTable rows{{"input", "basis", "value", "from"}};
  for (const PlanFields& input : plan.at("inputs"))
    rows.push_back({input.at("label"), input.at("basis"), input.at("value"), input.at("source")});
  return {"What this rests on",
          "The intervals allow for the counts of failures, for the number of trials, and for the "
          "error in the checks' time. They do not allow for a wrong assumption.",
          rows};
}

std::vector<std::string> figures_row(const std::string& label, const PlanFields& figures) {
  if (figures.is_null()) return {label, "never ends", "", "", "", ""};
  return {label,
          fmt::format("{:.2f}%", 100 * figures.at("goodput").get<double>()),
          rough_amount(figures.at("gpu_hours_lost")),
          rounded_amount(figures.at("false_alarms_a_month")),
          chance_text(figures.at("unseen_corruption_chance")),
          ""};
}

PlanTable sensitivity_table(const PlanFields& plan) {
  TextTable rows{
      {"with", "goodput", "GPU-hours lost", "false alarms", "risk", "planned anew: goodput, risk"},
      figures_row("the inputs above", plan)};
  for (const PlanFields& row : plan.at("sensitivity")) {
    rows.push_back(figures_row(row.at("with"), row.at("figures")));
    if (row.at("replanned").is_null()) continue;
    const std::vector<std::string> anew = figures_row("", row.at("replanned"));
    rows.back().back() = anew[1] + ", " + anew[4];
  }
  rows.push_back(
      figures_row("these checks at the guard's defaults", plan.at("with_default_checks")));
  if (!plan.at("as_given").is_null())
    rows.push_back(figures_row("the scenario's own intervals", plan.at("as_given")));
  return {"If an input is otherwise", "This plan, with one change in each row.", folded(rows)};
}

PlanTable monte_carlo_table(const PlanFields& plan) {
  const PlanFields& drawn = plan.at("monte_carlo");
  if (drawn.is_null()) return {};
  TextTable rows{
      {"", "by formula", fmt::format("in {} of the job", counted(drawn.at("runs"), "drawn run"))}};
  const auto add = [&](const char* label, const std::string& key, std::string (*text)(double)) {
    rows.push_back({label, text(plan.at(key)), with_interval(drawn, key, text)});
  };
  add("goodput", "goodput", percent);
  add("GPU-hours lost", "gpu_hours_lost", rounded_amount);
  add("false alarms", "false_alarms_a_month", rounded_amount);
  add("risk", "unseen_corruption_chance", chance_text);
  return {"The formulas against drawn runs", "Both have the same inputs.", rows};
}

}  // namespace

std::vector<PlanTable> plan_tables(const PlanFields& plan) {
  std::vector<PlanTable> tables{
      checks_table(plan), left_out_table(plan), bad_gpu_table(plan),     links_table(plan),
      causes_table(plan), inputs_table(plan),   sensitivity_table(plan), monte_carlo_table(plan)};
  std::erase_if(tables, [](const PlanTable& table) { return table.rows.size() < 2; });
  return tables;
}

}  // namespace ringfault::analysis
