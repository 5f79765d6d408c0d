#pragma once

#include "ringfault/core/statistics.hpp"
#include "ringfault/run/resume/resume_point.hpp"
#include "ringfault/run/resume/run_saver.hpp"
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
  void checkpoint(Step step);
  void save_checkpoint(Step step);
  void prune();
  void resume();
  void report_damaged_checkpoints();
  void note(const std::string& text);

  const RunConfig& config_;
  const RunOptions& options_;
  Checkpoints checkpoints_;
  Trainer trainer_;
  Injector injector_;
  Recovery recovery_;
  RunProgress progress_;
  RunResult& result_ = progress_.result;
  RunSaver saver_;
  std::size_t injections_told_ = 0;
  StreamMedian seconds_;
};

}  // namespace ringfault
