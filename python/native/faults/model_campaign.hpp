#pragma once

#include <cmath>
#include <functional>
#include <memory>

#include "ringfault/campaign/scoring/damage_judge.hpp"
#include "ringfault/campaign/scoring/judging.hpp"
#include "ringfault/campaign/scoring/trial_scorer.hpp"
#include "ringfault/python/native/faults/model_fault.hpp"

namespace ringfault::python {

// In a file, NaN means that the check did not run.
inline double stored_score(double score) {
  return std::isnan(score) ? HUGE_VAL : score;
}

// What Python saw of some steps of training. It is the same on every rank.
struct Stretch {
  // Step, check, blamed nodes, and whether it was cleared.
  using Alarm = std::tuple<Step, std::string, std::vector<Node>, bool>;

  // By step, of the checks that ran.
  std::vector<std::map<std::string, double>> scores;
  std::vector<Alarm> alarms;
};

// By rank: the fingerprint of the weights, whether they are finite, and the held-out loss.
using Ending = std::vector<std::tuple<std::uint64_t, bool, double>>;

// By step and then by rank: the norms of the rank's own gradient and of its reduced gradient.
using GradientNorms = std::vector<std::vector<std::tuple<double, double>>>;

// By site, the places that training reaches on every rank: the name, the value of the key `during`
// or nothing, and the width of the type in bits.
using ReachedPlaces = std::map<std::string, std::vector<std::tuple<std::string, std::string, int>>>;

// The scenario's keys that Python needs before there is a model.
struct CampaignShape {
  static CampaignShape read(const Table& root);

  std::uint64_t seed;
  int nodes, gpus_per_node;
  Step steps;
};

// Draws, scores and records the trials of a campaign whose training runs in Python.
class ModelCampaign {
 public:
  // The sites that the scenario's trials strike.
  static std::vector<std::string> sites_of(const Settings& settings, const ModelPlaces& places);

  // `checks_toml` is the guard's [checks] table. `facts` are TOML assignments that describe the
  // job.
  ModelCampaign(const Settings& settings, const ModelPlaces& places, const ReachedPlaces& reached,
                std::vector<CheckOutline> checks, const std::string& checks_toml,
                std::int64_t parameters, const std::vector<std::string>& facts);

  const CampaignOutline& outline() const { return outline_; }
  CampaignRecord draw(std::int64_t number) const;
  // A [checks] table of this check alone, in every step.
  std::string alone(const std::string& check) const;
  // The same checks, with the limits that they have since measured.
  void set_checks(std::vector<CheckOutline> checks) { outline_.checks = std::move(checks); }

  // Gives a trial its damage. `rerun` trains the trial's steps again with another fault, which is
  // an inline table. Every rank calls this, and gets the same reruns.
  void judge(CampaignRecord& trial, const Ending& end, const Ending& fault_free,
             const std::function<Ending(const std::string&)>& rerun);

  // Without a path the journal is temporary. Only the rank that opens one may call what follows.
  void open_journal(const std::optional<std::string>& path);
  // Releases the lock on the journal's file. Any rank may call it.
  void close_journal() { journal_.reset(); }
  bool has(Unit unit, std::int64_t number) const { return journal_->has(unit, number); }

  void add_baseline(const Stretch& run, const std::string& fingerprint, const std::string& device);
  void add_clean(std::int64_t number, const Stretch& run, const std::string& device);
  // Gives a trial its first firing. `shift` is that of FirstFiring, and `finite` says whether the
  // losses and the gradients of the fault's step were finite.
  void score_first_firing(CampaignRecord& trial, Node faulty, const Stretch& run, double shift,
                          bool finite) const;
  // Scores a record that comes from draw() and judge(), and has `changed` and `device`. `healthy`
  // has the norms of the same steps in the fault-free run.
  void add_trial(Unit unit, CampaignRecord trial, Node faulty, const Stretch& run,
                 const GradientNorms& norms, const GradientNorms& healthy);
  // Returns the summary as JSON.
  std::string finish(CampaignFacts facts, const std::vector<std::vector<double>>& cost_ratios,
                     const std::optional<std::string>& out, bool overwrite);

 private:
  // Gives `record` the steps and scores of `run`, and returns its scorer.
  TrialScorer score(const Stretch& run, CampaignRecord& record, std::vector<Node> faulty) const;
  CampaignRecord fault_free_record(const Stretch& run, std::int64_t number) const;
  // Whether a confirmed alarm of that step blames the node, and none blames another. With a
  // `check`, only its alarms count.
  bool blames_only(const Stretch& run, Step step, Node node, const std::string* check) const;
  std::size_t index_of(const std::string& check) const;

  ModelPlaces places_;
  CampaignOutline outline_;
  DamageJudge judge_;
  std::unique_ptr<Journal> journal_;
  CampaignRecord baseline_;
  BaselineAlarms baseline_alarms_;
};

}  // namespace ringfault::python
