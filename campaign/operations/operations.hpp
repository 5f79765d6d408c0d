#pragma once

#include "ringfault/campaign/operations/errands.hpp"
#include "ringfault/campaign/run_plan.hpp"
#include "ringfault/recover/nodes/alarm_files.hpp"
#include "ringfault/recover/nodes/fleet.hpp"

namespace ringfault {

// Sends a run's alarms out, and takes the machines of blamed nodes out of the cluster. It lives in
// the leading process. All of that happens beside training, which no slow or failed tool holds up.
class Operations final : public RunObserver {
 public:
  // Told of each failure as it happens, on another thread.
  using Warn = std::function<void(const std::string&)>;

  // `places` is by process; a job of one process has all its nodes on one machine. Throws if a file
  // cannot be used. `injected` says that the job has faults of ours, so that its alarms are drills.
  Operations(const RunPlan& plan, std::vector<ProcessPlace> places, nodes::Mode mode, bool injected,
             Warn warn);

  void on_step(const StepRecord& record) override;
  void on_resume(const RunResult& so_far) override;

  // Whether finish() may have to wait for something.
  bool is_busy() const { return busy_; }

  // Waits for the cordons, and asks for the replacements. Those must wait until the job has ended,
  // since a cordoned node's processes stay in it. `results` must outlive a node like checkpoints.
  std::vector<nodes::Outcome> finish(std::vector<nodes::Needed> results);

 private:
  const ProcessPlace& place_of(Gpu gpu) const;
  nodes::AlarmReport report_of(const Alarm& alarm) const;
  nodes::Target target_of(Node node, const StepRecord& record) const;
  void publish(const nodes::AlarmReport& alarm);
  void cordon(std::vector<nodes::Target> targets);
  void uncordon(const std::vector<Withdrawal>& sound);
  void act(const nodes::Request& request);

  const RunPlan& plan_;
  std::vector<ProcessPlace> places_;
  Placement placement_;
  bool injected_;
  Warn warn_;
  bool busy_ = false;

  // The errands' own, until they are finished.
  nodes::AlarmFiles files_;
  std::optional<nodes::Fleet> fleet_;
  nodes::Json last_incident_;
  std::set<std::string> problems_;
  std::vector<nodes::Target> blamed_;
  std::vector<nodes::Outcome> outcomes_;

  Errands errands_;
};

}  // namespace ringfault
