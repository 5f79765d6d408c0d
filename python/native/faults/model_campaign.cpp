#include "ringfault/python/native/faults/model_campaign.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/python/native/faults/model_comparison.hpp"

namespace ringfault::python {
namespace {

FinalState final_state_of(const Ending& ranks) {
  FinalState state{.held_out_loss = -HUGE_VAL};
  for (std::int64_t rank = 0; rank < std::ssize(ranks); ++rank) {
    const auto& [weights, finite, loss] = ranks[rank];
    state.fingerprint += fingerprint::word_term(weights, rank);
    state.finite = state.finite && finite && std::isfinite(loss);
    state.held_out_loss = std::max(state.held_out_loss, loss);
  }
  return state;
}

bool all_finite(const GradientNorms::value_type& by_rank) {
  return std::ranges::all_of(by_rank, [](const auto& norms) {
    return std::isfinite(std::get<0>(norms) + std::get<1>(norms));
  });
}

// Unless the campaign names its tensors, it draws only the usual ones.
std::map<std::string, std::vector<TrialSpace::Place>> places_to_draw(const ModelPlaces& places,
                                                                     const ReachedPlaces& reached,
                                                                     bool are_named) {
  std::map<std::string, std::vector<TrialSpace::Place>> drawn;
  for (const auto& [site, found] : reached) {
    const std::vector<ModelPlace>& known = places.at(site);
    for (const auto& [name, during, bits] : found) {
      // A product that goes by its number is not among the model's places.
      const auto place = std::ranges::find(known, name, &ModelPlace::name);
      if (are_named || place == known.end() || place->usual)
        drawn[site].push_back({name, bits, during});
    }
  }
  return drawn;
}

}  // namespace

CampaignShape CampaignShape::read(const Table& root) {
  const ClusterShape cluster = ClusterShape::read(root.table("cluster"));
  return {static_cast<std::uint64_t>(root.integer("seed", 1, {})), cluster.nodes,
          cluster.gpus_per_node, root.table("train").integer("steps", 200, {1})};
}

std::vector<std::string> ModelCampaign::sites_of(const Settings& settings,
                                                 const ModelPlaces& places) {
  Document document = settings.document();
  const Table table = document.root().table("campaign");
  std::vector<std::string> possible = site_names();
  std::erase_if(possible, [&](const std::string& site) { return !places.contains(site); });
  return TrialDesign::read_sites(table, table.boolean("first_firing", false), possible);
}

ModelCampaign::ModelCampaign(const Settings& settings, const ModelPlaces& places,
                             const ReachedPlaces& reached, std::vector<CheckOutline> checks,
                             const std::string& checks_toml, std::int64_t parameters,
                             const std::vector<std::string>& facts)
    : places_(places) {
  Document document = settings.document();
  for (const std::string& fact : facts) document.set(fact);
  const Table root = document.root();
  root.forbid("faults", "a campaign draws its own faults; list them under [campaign]");
  if (root.table("recovery").boolean("enabled", false))
    root.table("recovery")
        .fail("enabled", "a campaign on a PyTorch model trains on after an alarm");
  const CampaignShape shape = CampaignShape::read(root);
  TrialSpace space{shape.seed, shape.nodes * shape.gpus_per_node, shape.steps};
  space.places = places_to_draw(places, reached, root.table("campaign").has("tensors"));
  space.can_score_first_firings = true;
  for (const std::string& site : sites_of(settings, places)) {
    if (space.places.contains(site)) continue;
    root.table("campaign")
        .fail(
            "sites",
            fmt::format("the first steps of training reach no tensor at the site {} on every rank",
                        site));
  }
  judge_ = DamageJudge(root.table("damage").number("tolerance", 0.001, {}));
  TrialDesign design = TrialDesign::read(root, space);
  Comparison comparison;
  if (design.first_firing) {
    comparison = read_model_comparison(root.table("campaign"), checks, checks_toml);
  } else {
    for (const char* key : {"compare", "name"})
      root.table("campaign").forbid(key, "needs first_firing = true");
  }
  finish_reading(document, Reader::torch_campaign);
  outline_ = {std::move(design), parameters, document.resolved(), std::move(checks),
              std::move(comparison)};
}

CampaignRecord ModelCampaign::draw(std::int64_t number) const {
  return outline_.design.draw(number, [&](const CampaignRecord& trial) {
    const Settings settings(std::nullopt, fmt::format("faults = [{}]", trial.fault), {});
    if (const auto misfit = ModelFault::read_all(settings, places_).front()->misfit)
      throw InputError(*misfit);
  });
}

std::string ModelCampaign::alone(const std::string& check) const {
  return fmt::format("checks={{ {} = {{ every = 1{} }} }}", check,
                     Document::parse(outline_.scenario)
                         .root()
                         .table("checks")
                         .table(check)
                         .inline_text({"every"}));
}

void ModelCampaign::judge(CampaignRecord& trial, const Ending& end, const Ending& fault_free,
                          const std::function<Ending(const std::string&)>& rerun) {
  judge_.judge(trial, {final_state_of(end)}, final_state_of(fault_free), [&](int number) {
    const TrialSpace& space = outline_.design.space;
    // A compiled model's activations have hooks only if the trials strike them.
    const char* site = space.places.contains("activation") ? "activation" : "gradient";
    const std::vector<TrialSpace::Place>& tensors = space.places.at(site);
    const std::string place =
        fmt::format(R"(site = "{}", tensor = {:?})", site, tensors[number % tensors.size()].name);
    const std::string fault = RoundingNoise::fault_of_rerun(number, trial.step, space.ranks, place);
    return final_state_of(rerun(fault)).held_out_loss;
  });
}

void ModelCampaign::open_journal(const std::optional<std::string>& path) {
  journal_ = std::make_unique<Journal>(path, RINGFAULT_VERSION "\n" + outline_.scenario);
}

std::size_t ModelCampaign::index_of(const std::string& check) const {
  const auto found = std::ranges::find(outline_.checks, check, &CheckOutline::name);
  if (found == outline_.checks.end()) throw RunError("the campaign has no check " + check);
  return found - outline_.checks.begin();
}

TrialScorer ModelCampaign::score(const Stretch& run, CampaignRecord& record,
                                 std::vector<Node> faulty) const {
  record.steps = std::ssize(run.scores);
  TrialScorer scorer(record, names_of(outline_.checks), baseline_alarms_, std::move(faulty));
  for (Step since = 0; since < record.steps; ++since) {
    for (const auto& [check, value] : run.scores[since])
      scorer.add_score(record.step + since, index_of(check), stored_score(value));
  }
  return scorer;
}

CampaignRecord ModelCampaign::fault_free_record(const Stretch& run, std::int64_t number) const {
  CampaignRecord record{.number = number};
  score(run, record, {});
  for (const auto& [step, check, nodes, cleared] : run.alarms)
    count_false_alarm(nodes, record.checks[index_of(check)]);
  return record;
}

void ModelCampaign::add_baseline(const Stretch& run, const std::string& fingerprint,
                                 const std::string& device) {
  baseline_ = fault_free_record(run, 0);
  baseline_.fingerprint = fingerprint;
  baseline_.device = device;
  for (const auto& [step, check, nodes, cleared] : run.alarms)
    baseline_alarms_.emplace(step, check);
  if (!has(Unit::baseline, 0)) return journal_->add(Unit::baseline, baseline_);
  if (journal_->get(Unit::baseline, 0).fingerprint == fingerprint) return;
  throw InputError(
      "the fault-free run is not the one that this campaign began with: the job has changed, or "
      "does not repeat its bits. To start again, pass force=True without resume");
}

void ModelCampaign::add_clean(std::int64_t number, const Stretch& run, const std::string& device) {
  CampaignRecord record = fault_free_record(run, number);
  record.device = device;
  journal_->add(Unit::clean_run, record);
}

bool ModelCampaign::blames_only(const Stretch& run, Step step, Node node,
                                const std::string* check) const {
  bool blamed = false;
  for (const auto& [when, name, nodes, cleared] : run.alarms) {
    if (when != step || (check != nullptr && name != *check)) continue;
    if (std::ranges::count(nodes, node) < std::ssize(nodes)) return false;
    blamed = blamed || (!nodes.empty() && !cleared && !baseline_alarms_.contains({when, name}));
  }
  return blamed;
}

void ModelCampaign::score_first_firing(CampaignRecord& trial, Node faulty, const Stretch& run,
                                       double shift, bool finite) const {
  FirstFiring first{shift, std::isfinite(shift) && finite ? 1 : 0,
                    blames_only(run, trial.step, faulty, nullptr) ? 1 : 0};
  for (std::size_t i = 0; i < outline_.checks.size(); ++i) {
    if (blames_only(run, trial.step, faulty, &outline_.checks[i].name))
      first.seen_by |= std::int64_t{1} << i;
  }
  trial.first_firing = first;
}

void ModelCampaign::add_trial(Unit unit, CampaignRecord trial, Node faulty, const Stretch& run,
                              const GradientNorms& norms, const GradientNorms& healthy) {
  TrialScorer scorer = score(run, trial, {faulty});
  for (const auto& [step, check, nodes, cleared] : run.alarms)
    scorer.add_alarm({step, check, nodes, cleared});
  for (std::size_t since = 0; since < norms.size(); ++since) {
    // A GradScaler overflows now and then without any fault.
    if (!all_finite(healthy.at(since))) continue;
    std::vector<double> own_norms;
    for (const auto& [own, reduced] : norms[since]) own_norms.push_back(own);
    scorer.add_own_norms(std::move(own_norms), std::get<0>(healthy[since].at(0)));
    for (const auto& [own, reduced] : norms[since]) scorer.add_reduced_norm(reduced);
  }
  journal_->add(unit, trial);
}

std::string ModelCampaign::finish(CampaignFacts facts,
                                  const std::vector<std::vector<double>>& cost_ratios,
                                  const std::optional<std::string>& out, bool overwrite) {
  facts.baseline = baseline_;
  for (const std::vector<double>& ratios : cost_ratios) facts.costs.push_back(median_ratio(ratios));
  facts.compared_costs = summed_costs(outline_.comparison, facts.costs);
  note_blind_starts(outline_.checks, baseline_, facts.notes);
  journal_->for_each(Unit::repeat, [&](CampaignRecord&& again) {
    ++facts.repeated_trials;
    if (!facts.exact ||
        outcome_fingerprint(again) == outcome_fingerprint(journal_->get(Unit::trial, again.number)))
      return;
    facts.suspected_corruption.push_back(fmt::format(
        "trial {} has two outcomes, unless the job has state that it does not list", again.number));
  });
  const nlohmann::ordered_json summary = summarize(outline_, facts, *journal_);
  if (out) {
    Hdf5Writer file(*out, overwrite ? Overwrite::allow : Overwrite::refuse);
    write_results(file, outline_, facts, *journal_, summary);
  }
  return dumped(summary);
}

}  // namespace ringfault::python
