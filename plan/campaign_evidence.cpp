#include "ringfault/plan/campaign_evidence.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::plan {
namespace {

// Carries what a campaign measured at its own intervals, horizon and size over to a plan's.
class CampaignEvidence {
 public:
  CampaignEvidence(const CampaignFile& file, bool only_harmful)
      : scores_(file, only_harmful),
        scenario_(Document::parse(file.scenario(), file.name())),
        only_harmful_(only_harmful) {}

  const std::string& name() const { return scores_.name; }

  // By check, as inline tables.
  std::map<std::string, std::string> settings() const {
    std::map<std::string, std::string> tables;
    for (const analysis::StoredCheck& check : scores_.checks) {
      const std::string threshold =
          check.kind == "exact" ? ""
                                : fmt::format(", {} = {}", check.threshold_key, check.threshold);
      tables[check.name] =
          fmt::format("{{every = {}{}{}}}", check.every, threshold, check.settings);
    }
    return tables;
  }

  void apply_to(PlanScenario& plan) {
    for (const std::string& caveat : scores_.caveats)
      plan.notes.push_back(scores_.name + ": " + caveat);
    for (std::size_t i = 0; i < plan.checks.size(); ++i) {
      const std::optional<Column> column = match(plan, i);
      columns_.push_back(column && take_false_alarms(plan, i, *column) ? column : std::nullopt);
    }
    set_coverage(plan);
  }

 private:
  struct Column {
    std::size_t index;
    double sample;
  };

  // A threshold can be judged again from the scores, but another way to score cannot.
  std::optional<Column> match(PlanScenario& plan, std::size_t check) {
    const std::string& name = plan.job.checks[check].name;
    const PlanScenario::CheckFacts& facts = plan.checks[check];
    const auto stored = std::ranges::find(scores_.checks, name, &analysis::StoredCheck::name);
    if (stored == scores_.checks.end() && plan.job.checks[check].usual_every > 0) {
      plan.notes.push_back(fmt::format(
          "{} did not run the default check {}, so the plan keeps it and counts nothing for it",
          scores_.name, name));
      return std::nullopt;
    }
    if (stored == scores_.checks.end())
      throw InputError(fmt::format("{}: {} did not run this check", facts.origin, scores_.name));
    const std::vector<CheckSettings> measured = read_catalog_checks(scenario_.root());
    const CheckSettings& then = *std::ranges::find(measured, name, &CheckSettings::name);
    if (const std::string scoring = scoring_of(scenario_.root(), then); scoring != facts.scoring) {
      throw InputError(fmt::format("{}: has {}, but {} measured it with {}", facts.origin,
                                   facts.scoring, scores_.name, scoring));
    }
    if (then.sample != 1 && then.sample != facts.cost.sample) {
      throw InputError(
          fmt::format("{}: {} measured it with sample = {}; only 1 carries over to another",
                      facts.origin, scores_.name, then.sample));
    }
    return Column{static_cast<std::size_t>(stored - scores_.checks.begin()), then.sample};
  }

  // False if they show that the check's trials say nothing.
  bool take_false_alarms(PlanScenario& plan, std::size_t check, Column column) const {
    const PlanScenario::CheckFacts& facts = plan.checks[check];
    const CheckModel& check_model = plan.job.checks[check];
    const auto alarms =
        analysis::FalseAlarms::of(scores_.checks[column.index], facts.cost.limit.threshold,
                                  static_cast<double>(plan.job.gpus) / scores_.ranks);
    if (alarms.noisy) {
      plan.notes.push_back(
          fmt::format("{}: {} raised alarms in fault-free runs, which its design rules out, so its "
                      "trials do not count",
                      scores_.name, check_model.name));
      if (check_model.usual_every > 0) return false;
    }
    if (std::string_view(facts.false_alarms.basis) != "given") plan.set_false_alarms(check, alarms);
    if (!facts.false_alarms.is_known() && check_model.usual_every == 0) {
      plan.notes.push_back(fmt::format(
          "{} has too few fault-free scores of {} to tell its false alarms, so the plan "
          "does not choose it; raise campaign.clean_steps",
          scores_.name, check_model.name));
    }
    return !alarms.noisy;
  }

  // A check whose nth run was the first to raise an alarm sees the fault in one run of n. Rounding
  // n up to a power of two keeps the kinds few. Only right blame gets the job rid of the fault.
  double sight_in(const CampaignRecord& trial, Column column, double threshold) const {
    const CheckRecord& check = trial.checks[column.index];
    const std::optional<Step> latency = scores_.latency(trial, column.index, threshold);
    if (!latency || !scores_.blames_right(trial, column.index, threshold)) return 0;
    // A plan may change the interval of any check but a default one that runs in every step, and a
    // check that runs later may find that every value is NaN already.
    const bool keeps_interval = default_interval(scores_.checks[column.index].name) == 1;
    if (trial.damage == "fatal" && !keeps_interval) return 0;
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
        std::vector<double> sight(columns_.size());
        for (std::size_t i = 0; i < columns_.size(); ++i) {
          const std::optional<Column>& column = columns_[i];
          if (!column) continue;
          require_a_run(plan.checks[i].origin, *column, trial);
          sight[i] = sight_in(trial, *column, plan.checks[i].cost.limit.threshold);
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
    plan.set_coverage(kinds_of(std::move(counts), plan));
    plan.coverage_basis =
        fmt::format("measured on {}{} permanent faults on {} in {}", with_commas(plan.trials), harm,
                    counted(scores_.ranks, "rank"), scores_.name);
  }

  // A few trials that were all caught say little, so the plan then counts on the least that they
  // show.
  std::vector<FaultKind> kinds_of(std::map<std::vector<double>, double> counts,
                                  PlanScenario& plan) const {
    // A set that catches all of so many faults is known to catch 90%.
    constexpr std::int64_t kEnoughTrials = 35;
    const auto trials = static_cast<double>(plan.trials);
    const std::vector<double> unseen(columns_.size());
    const double seen = trials - counts[unseen];
    if (plan.trials < kEnoughTrials && seen > 0) {
      const double least = wilson_interval(seen, trials).low;
      for (auto& [sight, count] : counts) count *= least * trials / seen;
      plan.coverage_is_lower_bound = true;
      counts[unseen] = (1 - least) * trials;
      plan.notes.push_back(
          fmt::format("{} has only {} that count, so the plan takes the checks to see {} of the "
                      "faults, which is the low end of what those show. {} trials would do",
                      scores_.name, counted(plan.trials, "trial"), percent(least), kEnoughTrials));
    }
    std::vector<FaultKind> kinds;
    kinds.reserve(counts.size());
    for (const auto& [sight, count] : counts) kinds.push_back({count / trials, 0, sight});
    return kinds;
  }

  void require_a_run(const std::string& origin, Column column, const CampaignRecord& trial) const {
    const analysis::StoredCheck& stored = scores_.checks[column.index];
    if (stored.every <= trial.steps) return;
    throw InputError(
        fmt::format("{}: {} ran it every {} steps and followed a fault for {}, so it missed some "
                    "by not running",
                    origin, scores_.name, stored.every, trial.steps));
  }

  analysis::ScoredCampaign scores_;
  Document scenario_;
  bool only_harmful_;
  // By check of the plan; empty for one that the campaign says nothing of.
  std::vector<std::optional<Column>> columns_;
};

}  // namespace

PlanScenario read_plan_with_campaign(Document& document) {
  const Table table = document.root().table("plan");
  const auto path = table.path("campaign");
  if (!path) return PlanScenario::read(document);
  const bool only_harmful = table.choice("trials", "harmful", {"harmful", "all"}) == 0;
  std::optional<CampaignEvidence> evidence;
  try {
    const CampaignFile file(*path);
    if (file.has_first_firings()) {
      throw InputError(file.name() +
                       ": has only first firings, and a plan needs permanent faults that are "
                       "followed over many steps, as in the campaign recommended");
    }
    evidence.emplace(file, only_harmful);
  } catch (const InputError& error) {
    table.fail("campaign", error.what());
  }
  const std::map<std::string, std::string> settings = evidence->settings();
  if (!document.root().has("checks")) {
    for (const auto& [check, keys] : settings)
      document.set(fmt::format("checks.{}={}", check, keys), evidence->name() + ", as");
  }
  PlanScenario plan = PlanScenario::read(document, settings);
  evidence->apply_to(plan);
  return plan;
}

}  // namespace ringfault::plan
