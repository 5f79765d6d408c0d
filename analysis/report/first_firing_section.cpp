#include <fmt/core.h>

#include "ringfault/analysis/first_firing_tables.hpp"
#include "ringfault/analysis/report/chart.hpp"
#include "ringfault/analysis/report/html.hpp"
#include "ringfault/analysis/report/report.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::analysis {
namespace {

std::string words_table(const TextTable& text) {
  std::vector<std::vector<Cell>> rows;
  for (const std::vector<std::string>& row : text) {
    rows.emplace_back();
    for (const std::string& cell : row) rows.back().push_back({cell});
  }
  return table(rows, "words");
}

std::string seen_against_cost(const nlohmann::ordered_json& sets) {
  Chart chart{{"added to a step (%)", false, {0}}, {"seen in their own step (%)", false, {0, 100}}};
  for (const nlohmann::ordered_json& set : sets) {
    if (!set.contains("cost")) return "";
    const double ratio = set.at("cost").at("step_time_ratio"), share = set.at("share");
    chart.series.push_back({set.at("name"), {{100 * (ratio - 1), 100 * share}}, SeriesStyle::dots});
  }
  return figure("Silent faults seen, against the cost",
                "Measured on this campaign's model. Up and to the left is better.", chart.svg());
}

}  // namespace

Section first_firing_section(const nlohmann::ordered_json& first) {
  const std::int64_t trials = first.at("trials"), detected = first.at("detected");
  if (trials == 0) return {{"No first firing was both silent and material."}};
  Section section{{fmt::format(
      "Of {} that stayed finite and moved a value by a quarter of its tensor's root mean square, "
      "the checks confirmed {} on the right node in the same step ({}, with a 95% interval of {} "
      "to {}).",
      counted(trials, "first firing"), with_commas(detected),
      percent(static_cast<double>(detected) / static_cast<double>(trials)),
      percent(first.at("interval").at(0)), percent(first.at("interval").at(1)))}};
  section.figures =
      seen_against_cost(first.at("sets")) +
      figure("Sets of checks",
             "The share of silent, material first firings that are seen in their own step. Each "
             "check is measured on every trial, and its interval and sample enter by arithmetic.",
             words_table(shares_seen(first.at("sets")))) +
      figure("Each check alone", "Measured with the check in every step, and on every product.",
             words_table(shares_seen(first.at("checks")))) +
      figure(
          "Steps corrupted before the alarm",
          "The mean, by arithmetic from the shares above, for a fault that fires once in so many "
          "steps. A set that sees nothing is left out.",
          words_table(steps_corrupted(first.at("sets"), first.at("firing_rates"))));
  if (!first.at("escapes").empty()) {
    section.figures +=
        figure("Silent faults that escaped", "Up to 100 trials. ringfault replay runs one again.",
               words_table(escapes_by_tensor(first.at("escapes"))));
  }
  return section;
}

}  // namespace ringfault::analysis
