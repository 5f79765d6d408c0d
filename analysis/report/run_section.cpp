#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "ringfault/analysis/report/chart.hpp"
#include "ringfault/analysis/report/html.hpp"
#include "ringfault/analysis/report/report.hpp"
#include "ringfault/analysis/report/setup.hpp"
#include "ringfault/core/scenario/document.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::analysis {
namespace {

constexpr std::size_t kMostPointsDrawn = 2000, kMostEventsDrawn = 40;

std::vector<std::string> run_answer(const nlohmann::ordered_json& summary) {
  const std::map<std::string, std::string> meanings{
      {"none", "the weights are bit for bit those of the fault-free run"},
      {"benign", "the weights differ from the fault-free run's, and the held-out loss hardly does"},
      {"harmful", "the held-out loss is higher than the fault-free run's"},
      {"fatal", "the run stopped, or is not finite"}};
  const std::string damage = summary.at("damage");
  std::vector<std::string> answer{
      fmt::format("After {} on {}, the damage is {}: {}.", counted(summary.at("steps"), "step"),
                  summary.at("device").get<std::string>(), damage,
                  meanings.contains(damage) ? meanings.at(damage) : "")};
  if (summary.at("alarms").empty()) {
    answer.emplace_back("No check raised an alarm.");
    return answer;
  }
  const auto& alarms = summary.at("alarms");
  const auto standing = std::find_if(alarms.begin(), alarms.end(), [](const auto& alarm) {
    return !alarm.value("cleared", false);
  });
  if (standing == alarms.end()) {
    answer.push_back(fmt::format("The checks raised {}, and cleared every one.",
                                 counted(std::ssize(alarms), "alarm")));
    return answer;
  }
  const auto& first = *standing;
  const std::vector<int> nodes = first.at("nodes");
  answer.push_back(
      fmt::format("The first alarm came from {} in step {}, and blamed {}. The run had {}.",
                  first.at("check").get<std::string>(), first.at("step").dump(),
                  nodes.empty() ? "nobody" : numbered("node", nodes),
                  counted(std::ssize(summary.at("recoveries")), "rollback")));
  return answer;
}

Chart::Series events(const char* name, const nlohmann::ordered_json& list, const char* key,
                     int colour) {
  std::set<double> steps;
  for (const auto& event : list) {
    if (steps.size() < kMostEventsDrawn) steps.insert(event.at(key).get<double>());
  }
  Chart::Series series{name, {}, SeriesStyle::upright, colour};
  for (const double step : steps) series.points.push_back({step, 0});
  return series;
}

// The highest score in each stretch of steps. A huge one is drawn lower, so that the rest can be
// told from the threshold.
std::vector<Chart::Point> score_points(const std::vector<double>& steps,
                                       const std::vector<double>& scores, double threshold) {
  constexpr std::size_t kMostScoresDrawn = 300;
  const std::size_t stretch = steps.size() / kMostScoresDrawn + 1;
  std::map<std::size_t, Chart::Point> highest;
  const double top = 1000 * (threshold > 0 ? threshold : 1);
  for (std::size_t row = 0; row < steps.size(); ++row) {
    if (std::isnan(scores[row])) continue;
    const Chart::Point point{steps[row], scores[row]};
    Chart::Point& kept = highest.try_emplace(row / stretch, point).first->second;
    if (point.y > kept.y) kept = point;
  }
  std::vector<Chart::Point> points;
  points.reserve(highest.size());
  for (const auto& [place, point] : highest) points.push_back({point.x, std::min(point.y, top)});
  return points;
}

std::string scores_figure(const Hdf5Reader& file, const Table& checks,
                          const std::vector<double>& steps) {
  std::vector<Chart> panels;
  std::vector<std::string> silent;
  for (const std::string& check :
       file.has("scores") ? file.members("scores") : std::vector<std::string>()) {
    const Table settings = checks.table(check);
    const char* key = settings.has("threshold") ? "threshold" : "tolerance";
    const double threshold = settings.has(key) ? settings.number(key, 0, {}) : 0;
    const auto points = score_points(
        steps, file.column<double>("scores/" + check, 0, std::ssize(steps)), threshold);
    if (points.empty()) continue;
    const double top = std::ranges::max(points, {}, &Chart::Point::y).y;
    if (top == 0) {
      silent.push_back(check);
      continue;
    }
    const bool logarithmic = threshold > 0 && top > 100 * threshold;
    panels.push_back(
        {{"step", false, {0, std::ranges::max(steps)}},
         {check, logarithmic, {0}},
         {{"score", points, SeriesStyle::dots, 0},
          {fmt::format("threshold {:g}", threshold), {{0, threshold}}, SeriesStyle::level, 10}}});
  }
  if (panels.empty()) return "";
  return figure(
      "Scores and thresholds",
      "Measured. A score above its threshold raises an alarm, and one over 1,000 times as "
      "high is drawn at that height." +
          (silent.empty() ? "" : " Every score of " + listed(silent) + " was 0."),
      stacked_svg(panels));
}

}  // namespace

Section run_section(const Hdf5Reader& file, const nlohmann::ordered_json& summary) {
  const auto steps = file.column<double>("steps/step");
  const auto attempts = file.column<std::int64_t>("steps/attempt", 0, std::ssize(steps));
  const auto losses = file.column<double>("steps/loss", 0, std::ssize(steps));
  Chart chart{{"step"}, {"training loss"}};
  const std::size_t stride = steps.size() / kMostPointsDrawn + 1;
  for (std::size_t row = 0; row < steps.size(); row += stride) {
    if (row == 0 || attempts[row] != attempts[row - stride]) {
      const bool last = attempts[row] == attempts.back();
      chart.series.push_back({last ? "loss" : (row == 0 ? "earlier attempts" : ""),
                              {},
                              SeriesStyle::line,
                              last ? 0 : 9});
    }
    chart.series.back().points.push_back({steps[row], losses[row]});
  }
  chart.series.push_back(events("fault begins", summary.at("faults"), "step", 10));
  chart.series.push_back(events("alarm", summary.at("alarms"), "step", 4));
  chart.series.push_back(events("resumed from", summary.at("recoveries"), "resumed_from", 2));
  const std::string text = file.text("scenario");
  Document scenario = Document::parse(text, file.name());
  return {run_answer(summary),
          figure("Timeline",
                 fmt::format("Measured. Up to {} steps of each kind of event are marked.",
                             kMostEventsDrawn),
                 chart.svg()) +
              scores_figure(file, scenario.root().table("checks"), steps),
          setup_of(scenario.root()), text};
}

}  // namespace ringfault::analysis
