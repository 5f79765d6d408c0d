#include "ringfault/cli/plan_campaign.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "ringfault/analysis/scored_campaign.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/statistics.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cli {
namespace {

using planning::PlanScenario;

// Carries what a campaign measured at its own intervals, horizon and size over to a plan's.
class CampaignEvidence {
 public:
  CampaignEvidence(const CampaignFile& file, bool only_harmful)
      : scores_(file, only_harmful),
        scenario_(Document::parse(file.scenario(), file.name())),
        only_harmful_(only_harmful) {}

  void name_checks_in(Document& document) const {
    for (const analysis::StoredCheck& check : scores_.checks) {
      const bool has_threshold = check.kind != "exact";
      document.set(
          fmt::format(
              "checks.{}={{every = {}{}{}}}", check.name, check.every,
              has_threshold ? fmt::format(", {} = {}", check.threshold_key, check.threshold) : "",
              check.settings),
          scores_.name + ", as");
    }
  }

  void apply_to(PlanScenario& plan) {
    for (const std::string& caveat : scores_.caveats)
      plan.notes.push_back(scores_.name + ": " + caveat);
    for (std::size_t i = 0; i < plan.checks.size(); ++i) {
      columns_.push_back(match(plan, i));
      if (plan.checks[i].false_alarm_basis != "given") bound_false_alarms(plan, i);
    }
    set_coverage(plan);
  }

 private:
  struct Column {
    std::size_t index;
    double sample;
  };

  // A threshold can be judged again from the scores, but another way to score cannot.
  Column match(PlanScenario& plan, std::size_t check) {
    const std::string& name = plan.job.checks[check].name;
    const PlanScenario::CheckFacts& facts = plan.checks[check];
    const auto stored = std::ranges::find(scores_.checks, name, &analysis::StoredCheck::name);
    if (stored == scores_.checks.end())
      throw InputError(fmt::format("{}: {} did not run this check", facts.origin, scores_.name));
    const auto then = sim::CheckSettings::read(name, scenario_.root().table("checks").table(name));
    if (then.scoring != facts.settings.scoring) {
      throw InputError(fmt::format("{}: has {}, but {} measured it with {}", facts.origin,
                                   facts.settings.scoring, scores_.name, then.scoring));
    }
    if (then.sample != 1 && then.sample != facts.settings.sample) {
      throw InputError(
          fmt::format("{}: {} measured it with sample = {}; only 1 carries over to another",
                      facts.origin, scores_.name, then.sample));
    }
    if (stored->every > 1 && !plan.job.checks[check].lasting) {
      plan.notes.push_back(
          fmt::format("{} ran {} only every {} steps, when a fault may have left nothing but NaN "
                      "to compare; its coverage may be understated",
                      scores_.name, name, stored->every));
    }
    return {static_cast<std::size_t>(stored - scores_.checks.begin()), then.sample};
  }

  // Each GPU is taken to add its own, at the upper end of the 95% interval.
  void bound_false_alarms(PlanScenario& plan, std::size_t check) const {
    PlanScenario::CheckFacts& facts = plan.checks[check];
    planning::Guard& guard = plan.job.checks[check];
    std::int64_t runs = 0;
    std::int64_t alarms = 0;
    for (const auto& sorted : scores_.checks[columns_[check].index].clean_scores) {
      runs += std::ssize(sorted);
      alarms += sorted.end() - std::ranges::upper_bound(sorted, facts.settings.threshold);
    }
    if (alarms == 0 && !facts.settings.statistical) return;
    const double bound =
        wilson_interval(static_cast<double>(alarms), static_cast<double>(runs)).high;
    guard.false_alarm =
        -std::expm1(std::log1p(-std::min(bound, 1.0)) * plan.job.gpus / scores_.ranks);
    facts.false_alarm_basis = "upper bound";
    if (guard.false_alarm < 0.01) return;
    plan.notes.push_back(fmt::format(
        "{}: {} in {} on {} allow one in {} of its runs on {}, and it is charged for those; if you "
        "know better, or trust the budget that `thresholds` chose it for, set "
        "plan.false_alarms.{} to its false alarms a month",
        guard.name, counted(alarms, "false alarm"), counted(runs, "run"),
        counted(scores_.ranks, "rank"), percent(std::min(guard.false_alarm, 0.999)),
        counted(plan.job.gpus, "GPU"), guard.name));
  }

  // A check whose nth run was the first to raise an alarm sees the fault in one run of n. Rounding
  // n up to a power of two keeps the kinds few. A cleared alarm starts no recovery, and does not
  // count.
  double sight_in(const CampaignRecord& trial, Column column, double threshold) const {
    const CheckRecord& check = trial.checks[column.index];
    const std::optional<Step> latency = scores_.latency(trial, column.index, threshold);
    if (!latency || check.confirmed_latency < 0) return 0;
    const Step last = std::min(std::max(*latency, check.confirmed_latency), trial.steps - 1);
    const auto runs = std::count_if(check.scores.begin(), check.scores.begin() + last + 1,
                                    [](double score) { return !std::isnan(score); });
    return 1 /
           (static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(runs))) * column.sample);
  }

  // Only a fault that fires in every step is sure to meet each run of a check. Any other's
  // detection mixes what the check can see with how often it ran.
  void set_coverage(PlanScenario& plan) {
    const bool always = scenario_.root().table("campaign").number("probability", 0.1, {0, 1}) == 1;
    std::map<std::vector<double>, double> counts;
    for (const auto& half : scores_.trials) {
      for (const CampaignRecord& trial : half) {
        if (trial.lifetime != "permanent" && !(always && trial.lifetime == "intermittent"))
          continue;
        std::vector<double> sight;
        for (std::size_t i = 0; i < columns_.size(); ++i) {
          require_a_run(plan, i, trial);
          sight.push_back(sight_in(trial, columns_[i], plan.checks[i].settings.threshold));
        }
        ++counts[sight];
        ++plan.trials;
      }
    }
    const char* harm = only_harmful_ ? " harmful or fatal" : "";
    if (plan.trials == 0) {
      throw InputError(fmt::format(
          "{}: has no{} trial of a permanent fault, and only those show what a check sees whatever "
          "its interval; add \"permanent\" to its campaign.lifetimes{}",
          scores_.name, harm, only_harmful_ ? ", or set plan.trials = \"all\"" : ""));
    }
    std::vector<planning::FaultKind> kinds;
    kinds.reserve(counts.size());
    for (const auto& [sight, count] : counts)
      kinds.push_back({count / static_cast<double>(plan.trials), 0, sight});
    plan.set_coverage(std::move(kinds));
    plan.coverage_basis =
        fmt::format("measured on {}{} permanent faults on {} in {}", with_commas(plan.trials), harm,
                    counted(scores_.ranks, "rank"), scores_.name);
  }

  void require_a_run(const PlanScenario& plan, std::size_t check,
                     const CampaignRecord& trial) const {
    const analysis::StoredCheck& stored = scores_.checks[columns_[check].index];
    if (stored.every <= trial.steps) return;
    throw InputError(
        fmt::format("{}: {} ran it every {} steps and followed a fault for {}, so it missed some "
                    "by not running",
                    plan.checks[check].origin, scores_.name, stored.every, trial.steps));
  }

  analysis::ScoredCampaign scores_;
  Document scenario_;
  bool only_harmful_;
  // By check of the plan.
  std::vector<Column> columns_;
};

}  // namespace

PlanScenario read_plan_with_campaign(Document& document) {
  const Table table = document.root().table("plan");
  const auto path = table.path("campaign");
  if (!path) return PlanScenario::read(document);
  const bool only_harmful = table.choice("trials", "harmful", {"harmful", "all"}) == 0;
  std::optional<CampaignEvidence> evidence;
  try {
    evidence.emplace(CampaignFile(*path), only_harmful);
  } catch (const InputError& error) {
    table.fail("campaign", error.what());
  }
  if (!document.root().has("checks")) evidence->name_checks_in(document);
  PlanScenario plan = PlanScenario::read(document);
  evidence->apply_to(plan);
  return plan;
}

}  // namespace ringfault::cli
