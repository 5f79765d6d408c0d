#include "ringfault/plan/campaign_evidence.hpp"

#include <fmt/core.h>

#include "ringfault/analysis/scenario_text.hpp"
#include "ringfault/analysis/thresholds.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/detect/catalog/catalog.hpp"

namespace ringfault::plan {
namespace {

// A few trials that were all caught say little, so the plan then counts on the least that they
// show.
void allow_for_few_trials(const std::string& file, std::vector<FaultGroup>& groups,
                          PlanScenario& plan) {
  // A set that catches all of so many faults is known to catch 90%.
  constexpr std::int64_t kEnoughTrials = 35;
  const auto trials = static_cast<double>(plan.trials);
  const std::vector<double> unseen(plan.checks.size());
  double seen = 0;
  for (const FaultGroup& group : groups) {
    for (const TrialOutcome& outcome : group) seen += outcome.sight == unseen ? 0 : outcome.trials;
  }
  if (plan.trials >= kEnoughTrials || seen == 0) return;
  const double least = wilson_interval(seen, trials).low;
  for (FaultGroup& group : groups) {
    for (TrialOutcome& outcome : group) outcome.trials *= least * trials / seen;
  }
  groups.push_back({{trials * (1 - least * trials / seen), unseen}});
  plan.notes.push_back(fmt::format(
      "{} has only {} that count, so the plan takes the checks to see {} of the "
      "faults, which is the low end of what those trials show. {} trials would be enough",
      file, counted(plan.trials, "trial"), percent(least), kEnoughTrials));
}

}  // namespace

CampaignEvidence::CampaignEvidence(const CampaignFile& file, bool only_harmful, bool is_own)
    : scores_(file, only_harmful),
      sights_(file),
      only_harmful_(only_harmful),
      is_own_(is_own),
      digest_(Json::parse(file.summary()).at("digest")) {
  Document scenario = Document::parse(file.scenario(), file.name());
  model_ = analysis::model_text(scenario.root());
  context_ = scenario.root().table("model").integer("context", 0, {});
  if (!is_own) scores_.name = "the field campaign";
}

std::map<std::string, std::string> CampaignEvidence::settings() const {
  std::map<std::string, std::string> tables;
  for (const analysis::StoredCheck& check : scores_.checks) {
    const std::string threshold =
        check.kind == "exact" ? "" : fmt::format(", {} = {}", check.threshold_key, check.threshold);
    tables[check.name] = fmt::format("{{every = {}{}{}}}", check.every, threshold, check.settings);
  }
  return tables;
}

void CampaignEvidence::choose_checks(PlanScenario& plan) const {
  analysis::Budget budget{.gpus = static_cast<double>(plan.job.gpus),
                          .step_time = Duration(plan.job.step)};
  for (const analysis::StoredCheck& check : scores_.checks) {
    if (std::ranges::count(plan.job.checks, check.name, &CheckModel::name) == 0)
      budget.unusable.push_back(check.name);
  }
  const Json advice = analysis::analyse_thresholds(scores_, budget);
  const std::vector<std::string> chosen = advice.at("set").at("checks");
  for (std::size_t i = plan.checks.size(); i-- > 0;) {
    CheckModel& check = plan.job.checks[i];
    PlanScenario::CheckFacts& facts = plan.checks[i];
    const bool is_chosen = std::ranges::count(chosen, check.name) > 0;
    if (!is_chosen && !facts.named && !plan.fixed.checks[i]) {
      plan.leave_out(i, fmt::format("{} does not show that it is worth adding", name()));
      continue;
    }
    if (is_chosen && check.usual_every == 0) check.usual_every = facts.cost.every;
    for (const Json& row : advice.at("checks")) {
      if (!facts.named && row.at("check") == check.name)
        facts.cost.limit.threshold = row.at("threshold");
    }
  }
}

// A threshold can be judged again from the scores, but another way to score cannot.
std::optional<Column> CampaignEvidence::match(PlanScenario& plan, std::size_t check) const {
  CheckModel& model = plan.job.checks[check];
  const PlanScenario::CheckFacts& facts = plan.checks[check];
  std::string mismatch;
  const std::optional<Column> column = sights_.column_for(facts.cost, facts.scoring, mismatch);
  if (column && column->is_inside_kernel && !facts.cost.inside_kernel) {
    plan.notes.push_back(fmt::format(
        "{} measured {} inside the kernel, where it sees a little more than it does in the guard",
        name(), model.name));
  }
  if (column) return column;
  if (is_own_ && !default_interval(model.name))
    throw InputError(fmt::format("{}: {} {}", facts.cost.origin, name(), mismatch));
  plan.notes.push_back(fmt::format("the plan keeps {} and counts nothing for it, since {} {}",
                                   model.name, name(), mismatch));
  if (model.usual_every == 0) model.usual_every = facts.cost.every;
  return std::nullopt;
}

bool CampaignEvidence::take_false_alarms(PlanScenario& plan, std::size_t check,
                                         const Column& column) const {
  if (!column.stored) return true;
  const PlanScenario::CheckFacts& facts = plan.checks[check];
  CheckModel& model = plan.job.checks[check];
  const auto alarms =
      analysis::FalseAlarms::of(scores_.checks[*column.stored], facts.cost.limit.threshold,
                                static_cast<double>(plan.job.gpus) / scores_.ranks);
  if (alarms.noisy) {
    plan.notes.push_back(
        fmt::format("{}: {} raised alarms in fault-free runs, which its design rules out, so its "
                    "trials do not count",
                    name(), model.name));
    if (default_interval(model.name)) return false;
    model.usual_every = 0;
  }
  if (std::string_view(facts.false_alarms.basis) != "given") plan.set_false_alarms(check, alarms);
  if (!facts.false_alarms.is_known() && model.usual_every == 0) {
    plan.notes.push_back(fmt::format(
        "{} has too few fault-free scores of {} to tell its false alarms, so the plan does not "
        "choose it; give plan.false_alarms, or a campaign with more campaign.clean_steps",
        name(), model.name));
  }
  return !alarms.noisy;
}

void CampaignEvidence::apply_to(PlanScenario& plan) const {
  for (const std::string& caveat : scores_.caveats) plan.notes.push_back(name() + ": " + caveat);
  std::vector<std::optional<Column>> columns;
  for (std::size_t i = 0; i < plan.checks.size(); ++i) {
    const std::optional<Column> column = match(plan, i);
    const std::string blind = plan.guarded.why_mostly_blind(plan.checks[i].cost);
    if (!blind.empty()) {
      plan.notes.push_back(
          fmt::format("the plan counts nothing for {}, since {}", plan.job.checks[i].name, blind));
    }
    const bool counts = column && take_false_alarms(plan, i, *column) && blind.empty();
    columns.push_back(counts ? column : std::nullopt);
  }
  std::vector<FaultGroup> groups = sights_.groups(scores_, columns);
  for (const FaultGroup& group : groups) {
    for (const TrialOutcome& outcome : group) plan.trials += std::llround(outcome.trials);
  }
  if (plan.trials == 0) {
    const char* all = only_harmful_ ? ", or set plan.trials = \"all\"" : "";
    if (sights_.has_first_firings())
      throw InputError(
          fmt::format("{}: has no first firing that counts; run more trials{}", name(), all));
    throw InputError(fmt::format(
        "{}: has no{} trial of a permanent fault, and only those show what a check sees whatever "
        "its interval; add \"permanent\" to its campaign.lifetimes{}",
        name(), only_harmful_ ? " harmful or fatal" : "", all));
  }
  allow_for_few_trials(name(), groups, plan);
  plan.set_faults(std::move(groups));
  describe(plan);
}

void CampaignEvidence::describe(PlanScenario& plan) const {
  const bool first = sights_.has_first_firings();
  const char* which = first ? " silent and material" : " harmful or fatal";
  const std::string faults =
      fmt::format("{}{} {}", with_commas(plan.trials), only_harmful_ ? which : "",
                  first ? "first firings" : "permanent faults");
  plan.coverage_basis =
      fmt::format("measured on {} on {} in {}", faults, counted(scores_.ranks, "rank"), name());
  plan.campaign = {{"name", name()},
                   {"shipped", !is_own_},
                   {"digest", digest_},
                   {"model", model_},
                   {"ranks", scores_.ranks},
                   {"first_firings", first},
                   {"clean_steps", scores_.clean_steps[0] + scores_.clean_steps[1]}};
  plan.inputs.push_back({"coverage", "what the checks see", faults, "measured",
                         fmt::format("{}, with the digest {}: {}, on {}", name(), digest_, model_,
                                     counted(scores_.ranks, "rank"))});
  // The rounding in the sums of `attention` grows with the length of a sequence.
  if (plan.guarded.context <= context_ ||
      std::ranges::count(plan.job.checks, "attention", &CheckModel::name) == 0)
    return;
  plan.inputs.push_back(
      {"attention",
       fmt::format("what attention sees in {} positions", with_commas(plan.guarded.context)),
       "as much as in the campaign", "assumed", "it sees less in longer sequences"});
}

std::optional<double> CampaignEvidence::share_seen_by(const std::string& check) const {
  const std::optional<Column> column = sights_.first_column_of(check);
  if (!column) return std::nullopt;
  try {
    return share_seen(sights_.groups(scores_, {column}), 0);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace ringfault::plan
