#pragma once

#include <exception>

#include "ringfault/run/resume/run_state.hpp"
#include "ringfault/run/run.hpp"
#include "ringfault/run/run_progress.hpp"
#include "ringfault/train/state/state_file.hpp"

namespace ringfault {

// Puts a run's state into its checkpoint folder, and takes it out again after a restart.
class RunSaver {
 public:
  RunSaver(const RunConfig& config, const RunOptions& options, Checkpoints& checkpoints,
           Trainer& trainer, Injector& injector, Recovery& recovery, RunProgress& progress)
      : config_(config),
        options_(options),
        checkpoints_(checkpoints),
        trainer_(trainer),
        injector_(injector),
        recovery_(recovery),
        progress_(progress),
        initial_state_(config.training.checkpoints.folder ? checkpoint_fingerprint(trainer) : 0) {}

  // The bytes that the checkpoint of this step holds. They are empty in all but the leading
  // process.
  std::string checkpoint_state(Step step);
  void save_alarm(const StepRecord& record);
  void save_answer(const Rollback& rollback, bool awaited);
  // Takes the nodes off the list of suspects, and fills in the names that the list has for them.
  void clear_suspects(std::vector<Withdrawal>& withdrawn);
  // A failure to save is held back until this is called, so that observers hear of the alarm first.
  void rethrow_failure() const {
    if (failure_to_save_) std::rethrow_exception(failure_to_save_);
  }

  // All but the checks' histories, since the caller must make the checks anew.
  void restore(RunState state);
  void restore_final_state(Step step, const RunState::AtAlarm& at_alarm);

 private:
  RunState state_at(Step step);
  void try_saving(FunctionRef<void()> action);

  const RunConfig& config_;
  const RunOptions& options_;
  Checkpoints& checkpoints_;
  Trainer& trainer_;
  Injector& injector_;
  Recovery& recovery_;
  RunProgress& progress_;
  std::uint64_t initial_state_;
  std::vector<SuspectMachine> suspects_;
  std::exception_ptr failure_to_save_;
};

}  // namespace ringfault
