#pragma once

#include <map>
#include <set>

#include "ringfault/cli/print/progress.hpp"
#include "ringfault/run/run_config.hpp"

namespace ringfault::cli {

// Tells a run as it happens: events on stdout, if wanted, and progress on stderr. It stays short by
// showing a fault's first firing and a check's first alarms; the verdict counts the rest.
class Timeline final : public RunObserver {
 public:
  Timeline(const RunConfig& config, std::string hardware, bool print_events)
      : config_(config), hardware_(std::move(hardware)), print_events_(print_events) {}

  void on_step(const StepRecord& record) override;
  void on_fault_free_step(Step step) override;
  void on_resume(const RunResult& so_far) override;
  void on_note(const std::string& text) override;
  void finish() { progress_.clear(); }

 private:
  void print_setup();
  void print_fault(const Injection& injection);
  void print_alarm(const Alarm& alarm);
  void print_diagnosis(const Rollback& rollback);
  void print_rollback(const Rollback& rollback);
  void print_given_back(const std::vector<Withdrawal>& withdrawn);
  void print_stop(const Stop& stop);
  void event(Step step, const char* kind, const std::string& text);

  const RunConfig& config_;
  std::string hardware_;
  bool print_events_;
  Progress progress_;
  bool started_ = false;
  std::set<int> faults_shown_;
  std::map<std::string, int> alarms_by_check_;
};

}  // namespace ringfault::cli
