#include "ringfault/campaign/trial_runner.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "ringfault/campaign/scoring/judging.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/run/run.hpp"

namespace ringfault {
namespace {

// Holds a trial's scores and alarms against the truth.
class Scorer final : public RunObserver, public Tap {
 public:
  Scorer(const CampaignConfig& config, const Baseline& baseline, const Fault& fault,
         CampaignRecord& trial, FunctionRef<void()> between_steps)
      : config_(config),
        baseline_(baseline),
        trial_(trial),
        between_steps_(between_steps),
        faulty_{fault.gpu.node} {
    const ClusterShape cluster = config.run.training.cluster;
    if (fault.link)
      faulty_.push_back(cluster.first_gpu_of((fault.rank + 1) % cluster.ranks()).node);
    trial.checks.assign(config.run.checks.size(),
                        {std::vector(trial.steps, std::numeric_limits<double>::quiet_NaN())});
  }

  void on_step(const StepRecord& record) override {
    between_steps_();
    const Step since = record.step - trial_.step;
    for (std::size_t i = 0; i < trial_.checks.size(); ++i) {
      CheckRecord& check = trial_.checks[i];
      if (since >= 0 && record.attempt == 0)
        check.scores[since] = record.scores[i].value_or(check.scores[since]);
      for (const Alarm& alarm : record.alarms) {
        if (alarm.check == config_.run.checks[i].name) count(alarm, check);
      }
    }
    // The receiver's spare is an end of the same link.
    if (record.rollback == nullptr || faulty_.size() < 2) return;
    for (std::size_t i = 0; i < record.rollback->spares.size(); ++i) {
      if (record.rollback->nodes[i] == faulty_.back()) faulty_.back() = record.rollback->spares[i];
    }
  }

  // As the fault-free run goes on from here.
  void copy_baseline_after(Step step) {
    for (std::size_t i = 0; i < trial_.checks.size(); ++i) {
      for (Step next = step + 1; next < trial_.step + trial_.steps; ++next) {
        trial_.checks[i].scores[next - trial_.step] = baseline_.record.checks[i].scores[next - 1];
      }
    }
  }

  void judge(const FinalState& end, bool stopped) {
    const FinalState& fault_free = baseline_.ends_at.at(trial_.step + config_.horizon);
    trial_.damage = name_of(stopped ? Damage::fatal
                                    : judge_damage(end, fault_free, config_.run.damage_tolerance));
    trial_.fingerprint = hex(end.fingerprint);
    trial_.loss_ratio = end.finite ? end.held_out_loss / fault_free.held_out_loss : HUGE_VAL;
  }

  // A fault behind the ranks' own gradients is as loud as the reduced one is against them.
  Flow inspect(Stage stage, Step step, Trainer& trainer) override {
    if (stage == Stage::updated_weights || step < trial_.step) return Flow::go_on;
    if (stage == Stage::own_gradient) {
      norms_.clear();
      for (const Summary& gradient : trainer.own_gradients()) norms_.push_back(gradient.norm());
      std::vector<double> peers = norms_;
      // A run that has shrunk may lack the rank.
      const auto rank = std::min(trial_.rank, std::ssize(norms_) - 1);
      peers.erase(peers.begin() + rank);
      usual_norm_ = peers.empty() ? baseline_.gradients[step - 1].norm() : median_of(peers);
      hear(norms_[rank]);
    } else {
      for (const Readings& readings : trainer.readings()) hear(readings.gradient.norm());
    }
    return Flow::go_on;
  }

 private:
  void hear(double norm) {
    trial_.loudness = std::max(trial_.loudness, times_above(norm, usual_norm_));
  }

  void count(const Alarm& alarm, CheckRecord& check) const {
    count_alarm({alarm.step - trial_.step, alarm.nodes, alarm.finding.cleared,
                 baseline_.alarms.contains({alarm.step, alarm.check})},
                faulty_, check);
  }

  const CampaignConfig& config_;
  const Baseline& baseline_;
  CampaignRecord& trial_;
  FunctionRef<void()> between_steps_;
  std::vector<Node> faulty_;
  std::vector<double> norms_;
  double usual_norm_ = 0;
};

}  // namespace

CampaignRecord TrialRunner::run(std::int64_t number, FunctionRef<void()> between_steps) {
  CampaignRecord trial = config_.draw(number);
  if (config_.run.recovery.enabled) {
    run_with_recovery(trial, between_steps);
  } else {
    advance_to(trial.step - 1, between_steps);
    fork(trial, between_steps);
  }
  if (trial.damage == name_of(Damage::harmful) && is_rounding_noise(trial, between_steps))
    trial.damage = name_of(Damage::benign);
  return trial;
}

bool TrialRunner::is_rounding_noise(const CampaignRecord& trial,
                                    FunctionRef<void()> between_steps) {
  if (std::exchange(noise_step_, trial.step) != trial.step) noise_ = {};
  const TrainingConfig& training = config_.run.training;
  const Step end = trial.step + config_.horizon;
  return noise_.explains(trial.loss_ratio, 1, [&](int number) {
    advance_to(trial.step - 1, between_steps);
    invariant(origin_.has_value(), "there is a run to fork from");
    const CampaignRecord rerun{
        .fault = RoundingNoise::fault_of_rerun(number, trial.step, training.cluster.ranks())};
    Trainer trainer(Trainer::Fork(), origin_->trainer());
    Injector injector({config_.fault_of(rerun)}, training);
    trainer.taps().attach(injector);
    for (Step step = trial.step; step <= end; ++step) {
      between_steps();
      trainer.run_step(step);
      injector.collect(trainer);
    }
    return FinalState::of(trainer).held_out_loss / baseline_.ends_at.at(end).held_out_loss;
  });
}

void TrialRunner::advance_to(Step step, FunctionRef<void()> between_steps) {
  if (!origin_ || origin_->step() > step) origin_.emplace(config_.run, machine_);
  while (origin_->step() < step) {
    between_steps();
    origin_->advance();
    if (!first_difference_ &&
        state_fingerprint(origin_->trainer()) != baseline_.states[origin_->step()]) {
      first_difference_ = origin_->step();
    }
  }
}

void TrialRunner::fork(CampaignRecord& trial, FunctionRef<void()> between_steps) {
  invariant(origin_.has_value(), "there is a run to fork from");
  Fault fault = config_.fault_of(trial);
  // As many as the same fault would have counted in a run from step 1.
  fault.trigger.skip(is_in_pass(fault.site) ? origin_->passes_on(fault.rank) : origin_->step());
  Trainer trainer(Trainer::Fork(), origin_->trainer());
  Injector injector({fault}, config_.run.training);
  Scorer scorer(config_, baseline_, fault, trial, between_steps);
  trainer.taps().attach(injector);
  trainer.taps().attach(scorer);
  Monitor monitor(config_.run.checks, trainer, Flow::go_on);
  monitor.copy_histories(origin_->monitor());
  trainer.taps().attach(monitor);

  const Step end = trial.step + config_.horizon;
  for (Step step = trial.step; step <= end; ++step) {
    trainer.run_step(step);
    injector.collect(trainer);
    scorer.on_step({.step = step, .scores = monitor.scores(), .alarms = monitor.alarms()});
    trial.changed = injector.tallies().front().changed;
    const bool armed = trial.lifetime != "once" || injector.tallies().front().firings == 0;
    // Reading all the state is worth it only while the fault is fresh, or the gradient is the same.
    const bool may_be_over = step == trial.step || step == end ||
                             trainer.readings().front().gradient.fingerprint ==
                                 baseline_.gradients[step - 1].fingerprint;
    if ((armed && step < end) || !may_be_over ||
        state_fingerprint(trainer) != baseline_.states[step])
      continue;
    scorer.copy_baseline_after(step);
    return scorer.judge(baseline_.ends_at.at(end), false);
  }
  scorer.judge(FinalState::of(trainer), false);
}

// A rollback needs the checkpoints from before the fault, so this runs from step 1.
void TrialRunner::run_with_recovery(CampaignRecord& trial, FunctionRef<void()> between_steps) {
  RunConfig config = config_.run;
  config.faults = {config_.fault_of(trial)};
  config.training.last_step = trial.step + config_.horizon;
  config.is_cut_short = true;
  Scorer scorer(config_, baseline_, config.faults.front(), trial, between_steps);
  const RunResult result =
      run_unjudged(config, machine_, {.observers = {&scorer}, .taps = {&scorer}});
  trial.changed = result.tallies.front().changed;
  scorer.judge(result.final_state, result.stop.has_value());
}

}  // namespace ringfault
