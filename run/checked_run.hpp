#pragma once

#include <algorithm>
#include <exception>

#include "ringfault/core/statistics.hpp"
#include "ringfault/run/resume/resume_point.hpp"
#include "ringfault/run/teardown/teardown.hpp"

namespace ringfault {

// The run itself: training with the injector next to the devices and the checks around both.
class CheckedRun {
 public:
  CheckedRun(const RunConfig& config, const Machine& machine, const RunOptions& options);

  RunResult run();

 private:
  void attach_taps();
  void record_final_state();
  void tear_down(Teardown& teardown);

  StepRecord run_step(Step step);
  bool has_failed_link(StepRecord& record);
  void recover(StepRecord& record, bool replaced = false);
  void tell_observers(StepRecord& record);

  bool can_roll_back() const { return config_.recovery.enabled && !config_.checks.empty(); }
  void announce_checkpoint(const StepRecord& record) const;
  void checkpoint(Step step);
  void save_checkpoint(Step step);
  void prune();
  RunState state_at(Step step);
  std::string checkpoint_state(Step step);
  void save_alarm(const StepRecord& record);
  // Takes them off the list of suspects, and fills in the names that the list has for them.
  void clear_suspects(std::vector<Withdrawal>& withdrawn);
  void save_answer(const Rollback& rollback, bool awaited);
  void try_saving(FunctionRef<void()> action);
  void resume();
  void restore(RunState state);
  void restore_final_state(Step step, const RunState::AtAlarm& at_alarm);
  void report_damaged_checkpoints();
  void note(const std::string& text);

  const RunConfig& config_;
  const RunOptions& options_;
  Checkpoints checkpoints_;
  Trainer trainer_;
  Injector injector_;
  Recovery recovery_;
  // Made anew when the ranks become fewer.
  std::unique_ptr<Monitor> monitor_;
  LossHistory losses_;
  std::map<Step, LossHistory> losses_at_checkpoint_;
  // The newest checkpoint that a restart could go on from.
  Step resumable_ = 0;
  std::vector<SuspectMachine> suspects_;
  std::uint64_t initial_state_ = 0;
  // True once the final state is recorded. Diagnosing an alarm overwrites the replicas, so a run
  // that may stop at the alarm records it first.
  bool has_final_state_ = false;
  // Held back until the observers have heard of the alarm.
  std::exception_ptr failure_to_save_;
  std::size_t injections_told_ = 0;
  StreamMedian seconds_;
  RunResult result_;
};

// Adds up what each process has counted. Every process calls it, the idle and cordoned ones too.
template <class Counts>
Counts sum_over_processes(const Counts& own, ClusterShape cluster, Transport& transport) {
  std::vector<Gpu> gpus(cluster.gpus());
  for (int i = 0; i < cluster.gpus(); ++i) gpus[i] = cluster.first_gpu_of(i);
  std::vector<Counts> rows(gpus.size());
  const auto hosted = [&](Gpu gpu) { return transport.hosts(gpu); };
  rows[std::find_if(gpus.begin(), gpus.end(), hosted) - gpus.begin()] = own;
  transport.all_gather(std::as_writable_bytes(std::span(rows)), gpus);
  Counts total;
  for (const Counts& row : rows) total.add(row);
  return total;
}

}  // namespace ringfault
