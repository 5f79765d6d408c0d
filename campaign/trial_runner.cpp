#include "ringfault/campaign/trial_runner.hpp"

#include "ringfault/run/run.hpp"

namespace ringfault {
namespace {

// Returns the fault's node, and for a link also the node that receives.
std::vector<Node> faulty_nodes(const Fault& fault, ClusterShape cluster) {
  if (!fault.link) return {fault.gpu.node};
  return {fault.gpu.node, cluster.first_gpu_of((fault.rank + 1) % cluster.ranks()).node};
}

bool is_finite(const std::vector<Readings>& by_rank) {
  return std::ranges::all_of(by_rank, [](const Readings& readings) {
    return std::isfinite(readings.loss) && readings.gradient.nonfinite() == 0;
  });
}

// Hands a trial's scores, alarms and gradient norms to its scorer.
class TrialObserver final : public RunObserver, public Tap {
 public:
  TrialObserver(const CampaignConfig& config, const Baseline& baseline, const Fault& fault,
                CampaignRecord& trial, FunctionRef<void()> between_steps)
      : baseline_(baseline),
        trial_(trial),
        between_steps_(between_steps),
        scorer_(trial, config.check_names(), baseline.alarms,
                faulty_nodes(fault, config.run.training.cluster)) {}

  void on_step(const StepRecord& record) override {
    between_steps_();
    for (std::size_t i = 0; record.attempt == 0 && i < trial_.checks.size(); ++i) {
      if (const auto score = record.scores[i]) scorer_.add_score(record.step, i, *score);
    }
    for (const Alarm& alarm : record.alarms)
      scorer_.add_alarm({alarm.step, alarm.check, alarm.nodes, alarm.finding.cleared});
    if (record.rollback == nullptr) return;
    for (std::size_t i = 0; i < record.rollback->spares.size(); ++i)
      scorer_.replace_receiver(record.rollback->nodes[i], record.rollback->spares[i]);
  }

  // Gives the steps after `step` the scores of the fault-free run, which the trial has rejoined.
  void copy_baseline_after(Step step) {
    for (std::size_t i = 0; i < trial_.checks.size(); ++i) {
      for (Step next = step + 1; next < trial_.step + trial_.steps; ++next)
        scorer_.add_score(next, i, baseline_.record.checks[i].scores[next - 1]);
    }
  }

  Flow inspect(Stage stage, Step step, Trainer& trainer) override {
    if (stage == Stage::updated_weights || step < trial_.step) return Flow::go_on;
    if (stage == Stage::own_gradient) {
      std::vector<double> norms;
      for (const Summary& gradient : trainer.own_gradients()) norms.push_back(gradient.norm());
      scorer_.add_own_norms(std::move(norms), baseline_.gradients[step - 1].norm());
    } else {
      for (const Readings& readings : trainer.readings())
        scorer_.add_reduced_norm(readings.gradient.norm());
    }
    return Flow::go_on;
  }

 private:
  const Baseline& baseline_;
  const CampaignRecord& trial_;
  FunctionRef<void()> between_steps_;
  TrialScorer scorer_;
};

}  // namespace

CampaignRecord TrialRunner::run(std::int64_t number, FunctionRef<void()> between_steps) {
  CampaignRecord trial = config_.draw(number);
  const TrialEnd end = config_.run.recovery.enabled ? run_with_recovery(trial, between_steps)
                                                    : fork(trial, between_steps);
  judge_.judge(trial, end, baseline_.ends_at.at(trial.step + config_.horizon),
               [&](int nth) { return rerun(trial, nth, between_steps); });
  return trial;
}

double TrialRunner::rerun(const CampaignRecord& trial, int number,
                          FunctionRef<void()> between_steps) {
  advance_to(trial.step - 1, between_steps);
  invariant(origin_.has_value(), "there is a run to fork from");
  const TrainingConfig& training = config_.run.training;
  const CampaignRecord record{
      .fault = RoundingNoise::fault_of_rerun(number, trial.step, training.cluster.ranks())};
  Trainer trainer(Trainer::Fork(), origin_->trainer());
  Injector injector({config_.fault_of(record)}, training);
  trainer.taps().attach(injector);
  for (Step step = trial.step; step <= trial.step + config_.horizon; ++step) {
    between_steps();
    trainer.run_step(step);
    injector.collect(trainer);
  }
  return FinalState::of(trainer).held_out_loss;
}

void TrialRunner::advance_to(Step step, FunctionRef<void()> between_steps) {
  if (!origin_ || origin_->step() != step) passes_.reset();
  if (!origin_ || origin_->step() > step) origin_.emplace(config_.run, machine_, config_.compared);
  while (origin_->step() < step) {
    between_steps();
    origin_->advance();
    if (!first_difference_ &&
        state_fingerprint(origin_->trainer()) != baseline_.states[origin_->step()]) {
      first_difference_ = origin_->step();
    }
  }
}

void TrialRunner::reuse_passes(const Fault& fault, Trainer& trainer) {
  if (!config_.first_firing || !config_.run.training.noise.repeats() || !origin_) return;
  if (!passes_) passes_.emplace(origin_->trainer(), origin_->step() + 1);
  passes_->set_faulty(fault.gpu);
  trainer.taps().attach(*passes_);
}

TrialEnd TrialRunner::fork(CampaignRecord& trial, FunctionRef<void()> between_steps) {
  advance_to(trial.step - 1, between_steps);
  invariant(origin_.has_value(), "there is a run to fork from");
  Fault fault = config_.fault_of(trial);
  // Skip as many occasions as the same fault would have counted in a run from step 1.
  fault.trigger.skip(is_in_pass(fault.site)
                         ? origin_->passes_on(fault.rank) * fault.occasions_in_a_pass()
                         : origin_->step());
  Trainer trainer(Trainer::Fork(), origin_->trainer());
  Injector injector({fault}, config_.run.training);
  TrialObserver observer(config_, baseline_, fault, trial, between_steps);
  reuse_passes(fault, trainer);
  trainer.taps().attach(injector);
  trainer.taps().attach(observer);
  Monitor monitor(config_.run.checks, trainer, Flow::go_on);
  monitor.copy_histories(origin_->monitor());
  trainer.taps().attach(monitor);
  ComparedMonitors compared(config_.compared, trainer, ComparedMonitors::Which::all);
  compared.copy_histories(origin_->compared());

  const Step end = trial.step + config_.horizon;
  for (Step step = trial.step; step <= end; ++step) {
    trainer.run_step(step);
    injector.collect(trainer);
    observer.on_step({.step = step, .scores = monitor.scores(), .alarms = monitor.alarms()});
    trial.changed = injector.tallies().front().changed;
    if (config_.first_firing && step == trial.step) {
      const double shift = injector.first_shifts().front();
      trial.first_firing = {shift, std::isfinite(shift) && is_finite(trainer.readings()) ? 1 : 0,
                            blame_only(monitor.alarms(), fault.gpu.node) ? 1 : 0,
                            compared.seen_by(fault.gpu.node)};
    }
    const bool armed = trial.lifetime != "once" || injector.tallies().front().firings == 0;
    // Reading all the state is worth it only while the fault is fresh, or the gradient is the same.
    const bool may_be_over = step == trial.step || step == end ||
                             trainer.readings().front().gradient.fingerprint ==
                                 baseline_.gradients[step - 1].fingerprint;
    if ((armed && step < end) || !may_be_over ||
        state_fingerprint(trainer) != baseline_.states[step])
      continue;
    observer.copy_baseline_after(step);
    return {baseline_.ends_at.at(end)};
  }
  return {FinalState::of(trainer)};
}

// A rollback needs the checkpoints from before the fault, so this runs from step 1.
TrialEnd TrialRunner::run_with_recovery(CampaignRecord& trial, FunctionRef<void()> between_steps) {
  RunConfig config = config_.run;
  config.faults = {config_.fault_of(trial)};
  config.training.last_step = trial.step + config_.horizon;
  config.is_cut_short = true;
  TrialObserver observer(config_, baseline_, config.faults.front(), trial, between_steps);
  const RunResult result =
      run_unjudged(config, machine_, {.observers = {&observer}, .taps = {&observer}});
  trial.changed = result.tallies.front().changed;
  return {result.final_state, result.stop.has_value()};
}

}  // namespace ringfault
