#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "ringfault/analysis/report/chart.hpp"
#include "ringfault/analysis/report/html.hpp"
#include "ringfault/analysis/report/report.hpp"
#include "ringfault/analysis/threshold_curve.hpp"
#include "ringfault/core/scenario/document.hpp"
#include "ringfault/core/statistics.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::analysis {
namespace {

using CampaignSummary = nlohmann::ordered_json;

struct Count {
  void add(bool hit) {
    ++trials;
    hits += hit ? 1 : 0;
  }
  double share() const { return static_cast<double>(hits) / static_cast<double>(trials); }
  std::string text() const {
    const Interval interval =
        wilson_interval(static_cast<double>(hits), static_cast<double>(trials));
    return fmt::format("{} of {} ({}, with a 95% interval of {} to {})", with_commas(hits),
                       with_commas(trials), percent(share()), percent(interval.low),
                       percent(interval.high));
  }

  std::int64_t hits = 0, trials = 0;
};

Count detected_in(const CampaignSummary& row) {
  return {row.at("detected"), row.at("trials")};
}

std::int64_t missed_in(const CampaignSummary& row) {
  return row.at("trials").get<std::int64_t>() - row.at("confirmed").get<std::int64_t>();
}

std::string what_the_faults_did(const CampaignSummary& summary) {
  const Count changed = detected_in(summary.at("any_check"));
  std::string text = fmt::format("The campaign followed {} for {}.",
                                 counted(summary.at("trials"), "injected fault"),
                                 counted(summary.at("horizon"), "step"));
  if (summary.at("changed_nothing") > 0) {
    text += fmt::format(" Of those, {} changed nothing, and so tested no check.",
                        with_commas(summary.at("changed_nothing")));
  }
  if (changed.trials == 0) return text;
  return text + fmt::format(
                    " Of the faults that changed a value, the checks detected {}, and "
                    "missed {}.",
                    changed.text(), with_commas(missed_in(summary.at("any_check"))));
}

std::vector<std::string> blame_and_caveats(const CampaignSummary& summary) {
  std::int64_t alarms = 0, blamed = 0;
  std::int64_t steps = 0;
  for (const CampaignSummary& row : summary.at("false_alarms")) {
    alarms += row.at("alarms").get<std::int64_t>();
    blamed += row.at("blamed").get<std::int64_t>();
    steps = row.at("clean_steps");
  }
  const std::string false_alarms =
      steps == 0 ? "Their false alarms were not measured."
                 : fmt::format("They raised {} in {}.", counted(alarms, "false alarm"),
                               counted(steps, "fault-free step"));
  std::vector<std::string> answer{
      fmt::format("The checks blamed a healthy node in {}. {}",
                  counted(summary.at("any_check").at("blamed_wrong"), "trial"), false_alarms)};
  if (blamed > 0)
    answer.back() += fmt::format(" Of those, {} blamed a healthy node.", with_commas(blamed));
  for (const CampaignSummary& note : summary.at("notes"))
    answer.push_back("Note: " + note.get<std::string>() + ".");
  if (summary.at("shard").at(1) != 1 && summary.at("notes").empty())
    answer.emplace_back("This is one shard of a campaign.");
  for (const CampaignSummary& finding : summary.at("suspected_corruption"))
    answer.push_back("Real corruption is suspected: " + finding.get<std::string>() + ".");
  return answer;
}

std::vector<std::string> campaign_answer(const CampaignSummary& summary) {
  const Count harmful = detected_in(summary.at("harmful"));
  const Count quiet = detected_in(summary.at("quiet"));
  std::string first = "No fault did harm in that time.";
  if (harmful.trials > 0) {
    first = fmt::format(
        "{} did harm, of which {} ended in NaN or stopped the run. The checks detected {}, and "
        "missed {}.",
        counted(harmful.trials, "fault"), with_commas(summary.at("damage").at("fatal")),
        harmful.text(), with_commas(missed_in(summary.at("harmful"))));
  }
  if (const std::int64_t cleared =
          harmful.hits - summary.at("harmful").at("confirmed").get<std::int64_t>();
      cleared > 0)
    first += fmt::format(" The misses include {} in which every alarm was cleared.",
                         with_commas(cleared));
  if (quiet.trials > 0)
    first += " Of those that were quiet, with no NaN and no spike in the gradient, they detected " +
             quiet.text() + ".";
  std::vector<std::string> answer = blame_and_caveats(summary);
  answer.insert(answer.begin(), {what_the_faults_did(summary), first});
  return answer;
}

std::string outcomes_table(const CampaignSummary& summary) {
  std::vector<std::vector<Cell>> rows{
      {{"faults"}, {"trials"}, {"confirmed"}, {"missed"}, {"blamed right"}, {"blamed wrong"}},
      {{"changed nothing"}, {with_commas(summary.at("changed_nothing"))}, {}, {}, {}, {}}};
  for (const auto& [label, key] : {std::pair{"changed a value", "any_check"},
                                   {"harmful or fatal", "harmful"},
                                   {"harmful and quiet", "quiet"}}) {
    const CampaignSummary& row = summary.at(key);
    const auto cell = [&](std::int64_t trials) {
      const Count count{trials, row.at("trials")};
      return count.trials == 0 ? Cell{"0"} : Cell{with_commas(trials), count.share(), count.text()};
    };
    rows.push_back({{label},
                    {with_commas(row.at("trials"))},
                    cell(row.at("confirmed")),
                    cell(missed_in(row)),
                    cell(row.at("blamed_right")),
                    cell(row.at("blamed_wrong"))});
  }
  return figure("Hits and misses",
                "Measured, for all checks together. A fault is missed if it raised no alarm, or "
                "only cleared ones.",
                table(rows));
}

std::string coverage_matrix(const CampaignSummary& summary) {
  std::vector<std::vector<Cell>> rows{{{""}}};
  for (const CampaignSummary& row : summary.at("coverage")) {
    const std::string check = row.at("check");
    if (rows.back().front().text != check) rows.push_back({{check}});
    if (rows.size() == 2) rows.front().push_back({row.at("site")});
    const Count count = detected_in(row);
    rows.back().push_back(count.trials == 0
                              ? Cell{"no trials"}
                              : Cell{fmt::format("{}, {} missed", percent(count.share()),
                                                 with_commas(missed_in(row))),
                                     count.share(), count.text()});
  }
  return figure("What each check detects",
                "Measured, on all faults that changed a value, harmful or not. A cell's interval "
                "shows under the pointer.",
                table(rows));
}

std::string bit_maps(const ScoredCampaign& campaign) {
  std::map<std::string, std::array<std::array<Count, 32>, 2>> by_site;
  for (const auto& half : campaign.trials) {
    for (const CampaignRecord& trial : half) {
      if (trial.bit < 0 || trial.bit >= 32) continue;
      by_site[trial.site][0][trial.bit].add(trial.harmed());
      by_site[trial.site][1][trial.bit].add(std::ranges::any_of(
          trial.checks, [](const CheckRecord& check) { return check.latency >= 0; }));
    }
  }
  std::string html;
  for (int map = 0; map < 2 && !by_site.empty(); ++map) {
    std::vector<std::vector<Cell>> rows{{{"bit"}}};
    for (int bit = 31; bit >= 0; --bit) rows[0].push_back({std::to_string(bit)});
    for (const auto& [site, maps] : by_site) {
      rows.push_back({{site}});
      for (int bit = 31; bit >= 0; --bit) {
        const Count& count = maps[map][bit];
        rows.back().push_back(count.trials == 0 ? Cell()
                                                : Cell{fmt::format("{:.0f}", 100 * count.share()),
                                                       count.share(), count.text()});
      }
    }
    html += figure(map == 0 ? "Which bits do harm" : "Which bits are detected",
                   "Percent of the flipped and stuck bits, often of very few trials; blank where "
                   "there was none. In fp32, 30 to 23 are the exponent.",
                   table(rows, "dense"));
  }
  return html;
}

std::string latency_chart(const ScoredCampaign& harmful, Step horizon) {
  Chart chart{{"steps after the fault"}, {"harmful faults detected (%)", false, {0, 100}}};
  const auto trials = static_cast<double>(harmful.trials[0].size() + harmful.trials[1].size());
  for (std::size_t i = 0; i < harmful.checks.size(); ++i) {
    std::map<Step, double> at{{0, 0}, {horizon, 0}};
    for (const auto& half : harmful.trials) {
      for (const CampaignRecord& trial : half)
        at[std::max<Step>(0, trial.checks[i].latency)] +=
            trial.checks[i].latency >= 0 ? 100 / trials : 0;
    }
    std::vector<Chart::Point>& points =
        chart.series.emplace_back(Chart::Series{harmful.checks[i].name}).points;
    double so_far = 0;
    for (const auto& [latency, share] : at) {
      if (latency > 0) points.push_back({static_cast<double>(latency), so_far});
      points.push_back({static_cast<double>(latency), so_far += share});
    }
  }
  return figure(
      "How soon",
      "Measured: the share of the harmful or fatal trials that a check has detected by then.",
      chart.svg());
}

std::string roc_chart(const ScoredCampaign& harmful) {
  Chart chart{{"false alarms a step", true}, {"harmful faults detected (%)", false, {0, 100}}};
  const auto steps = static_cast<double>(harmful.clean_steps[kReporting]);
  if (steps == 0 || harmful.trials[kReporting].empty()) return "";
  for (std::size_t i = 0; i < harmful.checks.size(); ++i) {
    Chart::Series& series =
        chart.series.emplace_back(Chart::Series{harmful.checks[i].name, {}, SeriesStyle::both});
    for (const CurvePoint& point : curve_of(harmful, i)) {
      series.points.push_back(
          {std::max(0.5, static_cast<double>(point.false_alarms)) / steps,
           100 * static_cast<double>(point.detected) / static_cast<double>(point.trials)});
      if (point.false_alarms == 0) break;
    }
  }
  return figure(
      "What a lower threshold buys",
      fmt::format("Measured on half of the trials and on {}. The leftmost points have no "
                  "false alarm, and are drawn at half of one. An alarm that the fault-free run "
                  "also raises is no detection, so a curve can fall at the right.",
                  counted(harmful.clean_steps[kReporting], "fault-free step")),
      chart.svg());
}

std::string cost_chart(const ScoredCampaign& harmful) {
  Chart chart{{"added to a step (%)", false, {0}},
              {"harmful faults detected (%)", false, {0, 100}}};
  for (std::size_t i = 0; i < harmful.checks.size(); ++i) {
    const std::optional<double> cost = harmful.checks[i].cost;
    if (!cost) return "";
    Count count;
    for (const auto& half : harmful.trials) {
      for (const CampaignRecord& trial : half) count.add(trial.checks[i].latency >= 0);
    }
    chart.series.push_back(
        {harmful.checks[i].name, {{100 * *cost, 100 * count.share()}}, SeriesStyle::dots});
  }
  return figure(
      "Cost against coverage",
      "Measured, each check alone, on this campaign's model. Up and to the left is better.",
      chart.svg());
}

std::string escapes_table(const CampaignSummary& summary, const CampaignFile& records) {
  if (summary.at("escapes").empty()) return "";
  std::vector<std::vector<Cell>> rows{
      {{"trial"}, {"lifetime"}, {"kind"}, {"site"}, {"tensor"}, {"damage"}}};
  for (const CampaignSummary& trial : summary.at("escapes")) {
    rows.push_back({{trial.at("trial").dump()},
                    {trial.at("lifetime")},
                    {trial.at("kind")},
                    {trial.at("site")},
                    {trial.at("tensor")},
                    {trial.at("damage")}});
  }
  Document scenario = Document::parse(records.scenario(), records.name());
  const std::string again = scenario.root().has("pytorch")
                                ? "To see one again, give its fault to ringfault.torch.Injector."
                                : "ringfault replay runs one again.";
  return figure("What escaped",
                "Up to 100 harmful trials with no alarm, or only cleared ones. " + again,
                table(rows, "words"));
}

}  // namespace

Section campaign_section(const Hdf5Reader& file, const CampaignSummary& summary) {
  const CampaignFile records(file.name());
  const std::string digest = "<p>The digest of these trials is " +
                             escaped(summary.at("digest").get<std::string>()) + ".</p>\n";
  // Such trials end after one step, which is too short to show harm.
  if (summary.contains("first_firing")) {
    Section section = first_firing_section(summary.at("first_firing"));
    std::ranges::copy(blame_and_caveats(summary), std::back_inserter(section.answer));
    return {section.answer, section.figures + digest};
  }
  Section section{campaign_answer(summary), outcomes_table(summary) + coverage_matrix(summary) +
                                                bit_maps(ScoredCampaign(records, false))};
  if (summary.at("harmful").at("trials") != 0) {
    const ScoredCampaign harmful(records, true);
    section.figures += latency_chart(harmful, summary.at("horizon")) + roc_chart(harmful) +
                       cost_chart(harmful) + escapes_table(summary, records);
  }
  section.figures += digest;
  return section;
}

}  // namespace ringfault::analysis
