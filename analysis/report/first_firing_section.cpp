#include <fmt/format.h>

#include "ringfault/analysis/first_firing_tables.hpp"
#include "ringfault/analysis/report/chart.hpp"
#include "ringfault/analysis/report/html.hpp"
#include "ringfault/analysis/report/report.hpp"
#include "ringfault/analysis/scenario_text.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::analysis {
namespace {

TextTable compared_sets(const Table& scenario) {
  TextTable rows{{"set", "checks"}};
  for (const Table& set : scenario.table("campaign").tables("compare"))
    rows.push_back({set.text("name", ""), fmt::format("{}", fmt::join(check_lines(set), "\n"))});
  return rows;
}

std::string seen_against_cost(const nlohmann::ordered_json& sets) {
  Chart chart{{"added to a step (%)", false, {0}}, {"seen in their own step (%)", false, {0, 100}}};
  chart.names_beside_dots = true;
  for (const nlohmann::ordered_json& set : sets) {
    if (!set.contains("cost")) return "";
    const double ratio = set.at("cost").at("step_time_ratio"), share = set.at("share");
    const Chart::Point point{100 * (ratio - 1), 100 * share,
                             percent_interval(set.at("cost").at("interval"), 1),
                             percent_interval(set.at("interval"))};
    chart.series.push_back({set.at("name"), {point}, SeriesStyle::dots});
  }
  return figure("Silent faults seen, against the cost",
                fmt::format("Measured on {}. The bars are 95% intervals. "
                            "Up and to the left is better.",
                            counted(sets.at(0).at("trials"), "first firing")),
                chart.svg());
}

}  // namespace

Section first_firing_section(const nlohmann::ordered_json& first, const Table& scenario) {
  const std::int64_t trials = first.at("trials"), detected = first.at("detected");
  if (trials == 0) return {{"No first firing was both silent and material."}};
  Section section{{fmt::format(
      "Of {} that stayed finite and moved a value by a quarter of its tensor's root mean square, "
      "the checks confirmed {} on the right node in the same step ({}, with a 95% interval of {} "
      "to {}).",
      counted(trials, "first firing"), with_commas(detected),
      percent(static_cast<double>(detected) / static_cast<double>(trials)),
      percent(first.at("interval").at(0)), percent(first.at("interval").at(1)))}};
  const std::string firings = counted(trials, "silent, material first firing");
  section.figures =
      seen_against_cost(first.at("sets")) +
      figure("Sets of checks",
             fmt::format("The share of {} that are seen in their own step. Each check is measured "
                         "on every trial, and its interval and sample enter by arithmetic.",
                         firings),
             words_table(folded(shares_seen(first.at("sets"))))) +
      figure("Each check alone",
             fmt::format("Measured on {}, with the check in every step and on every product.",
                         firings),
             words_table(folded(shares_seen(first.at("checks"))))) +
      figure(
          "Steps corrupted before the alarm",
          "The mean, by arithmetic from the shares above, for a fault that fires once in so many "
          "steps. A set that sees nothing is left out.",
          words_table(folded(steps_corrupted(first.at("sets"), first.at("firing_rates")))));
  if (!first.at("escapes").empty()) {
    section.figures +=
        figure("Silent faults that escaped", "Up to 100 trials. ringfault replay runs one again.",
               words_table(escapes_by_tensor(first.at("escapes"))));
  }
  if (const TextTable sets = compared_sets(scenario); sets.size() > 1)
    section.figures += figure("The compared sets", "Their checks' settings.", words_table(sets));
  return section;
}

}  // namespace ringfault::analysis
