#pragma once

#include <boost/asio/thread_pool.hpp>

#include "ringfault/cluster/alarm_files.hpp"
#include "ringfault/cluster/fleet.hpp"
#include "ringfault/run/run_config.hpp"

namespace ringfault {

// Sends a run's alarms out, and takes the machines of blamed nodes out of the cluster. It lives in
// the leading process. All of that happens beside training, which no slow or failed tool holds up.
class Operations final : public RunObserver {
 public:
  // Told of each failure as it happens, on another thread.
  using Warn = std::function<void(const std::string&)>;

  // `places` is by process; a job of one process has all its nodes on one machine. Throws if a file
  // cannot be used. `injected` says that the job has faults of ours, so that its alarms are drills.
  Operations(const RunConfig& config, std::vector<PeerInfo> places, cluster::Mode mode,
             bool injected, Warn warn);
  // A job that fails must still finish its cordons.
  ~Operations() override { background_.join(); }

  void on_step(const StepRecord& record) override;
  void on_resume(const RunResult& so_far) override;

  // Whether finish() may have to wait for something.
  bool is_busy() const { return busy_; }

  // Waits for the cordons, and asks for the replacements. Those must wait until the job has ended,
  // since a cordoned node's processes stay in it. `results` must outlive a node like checkpoints.
  std::vector<cluster::Outcome> finish(std::vector<cluster::Needed> results);

 private:
  const PeerInfo& place_of(Gpu gpu) const;
  cluster::AlarmReport report_of(const Alarm& alarm) const;
  cluster::Target target_of(Node node, const StepRecord& record) const;
  void publish(const cluster::AlarmReport& alarm);
  void cordon(std::vector<cluster::Target> targets);
  void uncordon(const std::vector<Withdrawal>& sound);
  void act(const cluster::Request& request);

  const RunConfig& config_;
  std::vector<PeerInfo> places_;
  Placement placement_;
  bool injected_;
  Warn warn_;
  bool busy_ = false;

  // Only the background thread uses these, until it is joined.
  cluster::AlarmFiles files_;
  std::optional<cluster::Fleet> fleet_;
  cluster::Json last_incident_;
  std::set<std::string> problems_;
  std::vector<cluster::Target> blamed_;
  std::vector<cluster::Outcome> outcomes_;

  // Runs the slow tools in order, so that training does not wait for them.
  boost::asio::thread_pool background_{1};
};

}  // namespace ringfault
