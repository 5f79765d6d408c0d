#include <fmt/format.h>

#include "ringfault/analysis/figure_text.hpp"
#include "ringfault/analysis/thresholds.hpp"
#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/cli/print/campaign_report.hpp"
#include "ringfault/cli/print/lines.hpp"
#include "ringfault/core/json_number.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kThresholdsHelp{
    "thresholds", "RESULTS ",
    "Chooses a threshold for each check, so that your job stays within a budget of false\n"
    "alarms. It also chooses the cheapest checks to add to the default ones, so that together\n"
    "they catch a given share of the faults. It prints the choice as a [checks] table, and\n"
    "trains nothing.\n"
    "\n"
    "RESULTS is the file that 'ringfault campaign --out' wrote. It can also be the scores that\n"
    "the guard recorded in a PyTorch job, and then only the thresholds are chosen.",
    "  ringfault thresholds quick.h5\n"
    "  ringfault thresholds standard.h5 --alarms-a-month 1 --gpus 16384 --step-time 5s --coverage "
    "0.99\n"
    "  ringfault thresholds standard.h5 --checks nonfinite,replay,fingerprint --json\n"};

analysis::Budget budget_of(const Arguments& arguments) {
  analysis::Budget budget;
  budget.alarms_a_month = arguments.number("alarms-a-month", {1e-9, 1e15});
  if (const auto gpus = arguments.whole_number("gpus", {1, 1e9}))
    budget.gpus = static_cast<double>(*gpus);
  budget.coverage = arguments.number("coverage", {0, 1}).value_or(budget.coverage);
  budget.step_time = arguments.duration("step-time").value_or(Duration(1));
  if (const auto names = arguments.text("checks")) {
    for (const std::string_view name : split(*names, ','))
      budget.checks.push_back(lowercase(trimmed(name)));
  }
  return budget;
}

void print_budget(const nlohmann::ordered_json& json) {
  const double alarms = json.at("alarms_a_month");
  print_line("budget",
             fmt::format("{:g} false alarm{} a month on {}, at {} a step", alarms,
                         alarms == 1 ? "" : "s", counted(json.at("gpus"), "GPU"),
                         format_duration(Duration(json.at("step_seconds").get<double>()))));
  if (const auto& cleared = json.at("cleared_alarms_a_month"); !cleared.is_null())
    print_line("",
               fmt::format("and {} more that a replay clears", analysis::rounded_amount(cleared)));
}

void print_false_alarms(const nlohmann::ordered_json& json) {
  print_line("alarms", analysis::false_alarms_text(json));
  print_wrapped("", analysis::cleared_alarms_text(json));
}

std::string threshold_text(const nlohmann::ordered_json& check) {
  const auto& interval = check.at("threshold_interval");
  return check.at("threshold").dump() +
         (interval.is_null() ? ""
                             : fmt::format(" ({:.3g} to {:.3g})", interval[0].get<double>(),
                                           interval[1].get<double>()));
}

std::string false_alarms_of(const nlohmann::ordered_json& check) {
  return fmt::format("{} in {}", with_commas(check.at("false_alarms")),
                     with_commas(check.at("clean_steps")));
}

void print_observed(const nlohmann::ordered_json& json) {
  print_budget(json);
  print_line("observed", fmt::format("{} on {}; half of the steps chose the thresholds, and the "
                                     "other half counted the false alarms",
                                     counted(json.at("observed_steps"), "step"),
                                     counted(json.at("ranks"), "rank")));
  std::vector<std::vector<std::string>> rows{
      {"check", "threshold", "basis", "false alarms", "rate a step, at most"}};
  for (const auto& check : json.at("checks")) {
    rows.push_back({check.at("check"), threshold_text(check), check.at("basis"),
                    false_alarms_of(check),
                    fmt::format("{:.2g}", check.at("false_alarm_interval").at(1).get<double>())});
  }
  fmt::print("\n");
  print_table(rows);
  fmt::print("\n");
  print_false_alarms(json.at("set"));
  fmt::print("\n{}", printable(json.at("set").at("table").get<std::string>()));
}

std::string cost_text(const nlohmann::ordered_json& row) {
  if (row.at("cost").is_null()) return "not measured";
  const auto share = [](double value) { return 100 * value; };
  return fmt::format("{:.1f}% ({:.1f} to {:.1f})", share(row.at("cost")),
                     share(row.at("cost_interval").at(0)), share(row.at("cost_interval").at(1)));
}

std::string blamed_right(const nlohmann::ordered_json& row) {
  return caught({{"trials", row.at("trials")},
                 {"detected", row.at("blamed_right")},
                 {"interval", row.at("blamed_right_interval")}});
}

void print_thresholds(const nlohmann::ordered_json& json, const char* trials) {
  const auto& set = json.at("set");
  print_budget(json);
  print_line("goal", fmt::format("to blame the right node in {:g}% of the {}",
                                 100 * set.at("wanted_coverage").get<double>(), trials));
  print_line("reported",
             "on one half of the trials and fault-free runs; the other half made the choice");
  std::vector<std::vector<std::string>> rows{{"check", "threshold", "basis", "false alarms",
                                              "detected (95% interval)", "blamed right", "latency",
                                              "cost"}};
  for (const auto& check : json.at("checks")) {
    rows.push_back({check.at("check"), threshold_text(check), check.at("basis"),
                    false_alarms_of(check), caught(check), with_commas(check.at("blamed_right")),
                    check.at("median_latency").is_null()
                        ? ""
                        : fmt::format("{:g}", check.at("median_latency").get<double>()),
                    cost_text(check)});
  }
  fmt::print("\n");
  print_table(rows);
  fmt::print("\n");
  print_line("set",
             listed(set.at("checks")) +
                 (json.at("enough_evidence")
                      ? ""
                      : ": the default checks, since there are too few trials to choose by"));
  print_line("confirms", confirmed(set));
  print_line("blames", "the right node in " + blamed_right(set));
  if (set.at("quiet").at("trials") > 0)
    print_line("quiet",
               "of the faults with no NaN and no spike, it confirms " + confirmed(set.at("quiet")));
  print_line("misses", fmt::format("{} with no confirmed alarm",
                                   counted(set.at("trials").get<std::int64_t>() -
                                               set.at("confirmed").get<std::int64_t>(),
                                           "trial")));
  print_false_alarms(set);
  const auto& escapes = set.at("all_trials").at("escapes");
  std::vector<int> numbers;
  for (const auto& trial : escapes) numbers.push_back(trial.at("trial"));
  if (!numbers.empty())
    print_line("escaped", numbered("trial", numbers) + ", counting both halves");
  if (!set.at("cost").is_null())
    print_line("costs", cost_text(set) + " of a step, as the sum of its checks' costs");
  print_wrapped("next",
                "The table below keeps the campaign's `every`. To choose how often checks run in "
                "your job, give this file to `ringfault plan` with --set plan.campaign=FILE. In "
                "the guard's settings, a table replaces the default checks, so add `matmul`, "
                "`recompute` and `attention` if it lacks them.");
  fmt::print("\n{}", printable(set.at("table").get<std::string>()));
}

}  // namespace

ExitStatus thresholds_command(const std::vector<std::string>& words) {
  Arguments arguments(kThresholdsHelp);
  arguments.add_option("alarms-a-month", "N",
                       "allow N false alarms a month (default: 1, and as many more as replays can "
                       "clear in 0.1% of the job's time)");
  arguments.add_option("gpus", "N", "your job has N GPUs (default: 16384)");
  arguments.add_option("step-time", "TIME", "a step of your job takes this long (default: 1s)");
  arguments.add_option(
      "coverage", "SHARE",
      "the checks should blame the right node for this share of the faults (default: 0.99)");
  arguments.add_option("checks", "A,B,C", "rate these checks, in place of choosing the cheapest");
  arguments.add_switch("all-trials",
                       "count every fault that changed a value, and not only the harmful faults");
  if (!arguments.parse(words)) return ExitStatus::ran;
  if (arguments.operands().size() != 1) arguments.fail("expected one results file");
  const analysis::Budget budget = budget_of(arguments);
  const bool all = arguments.has("all-trials");
  const std::string& path = arguments.operands().front();
  const bool observed = ObservedScores::is_in(path);
  if (observed)
    arguments.forbid({"coverage", "all-trials"},
                     "needs a campaign, and " + path + " has only a job's scores");
  const auto json =
      observed ? analysis::analyse_thresholds(ObservedScores::read(path), path, budget)
               : analyse_thresholds(analysis::ScoredCampaign(CampaignFile(path), !all), budget);
  print_notes(json.at("notes"));
  if (arguments.has("json")) {
    fmt::print("{}\n", dumped(json));
  } else if (observed) {
    print_observed(json);
  } else {
    const char* counted = CampaignFile(path).has_first_firings()
                              ? "silent and material first firings"
                              : "harmful or fatal trials";
    print_thresholds(json, all ? "trials" : counted);
  }
  return ExitStatus::ran;
}

}  // namespace ringfault::cli
