#pragma once

#include <memory>
#include <vector>

#include "ringfault/net/nccl/nccl_transport.hpp"
#include "ringfault/net/process_group.hpp"
#include "ringfault/run/run_result.hpp"

namespace ringfault {

// This process's part in a run: all of it, or one GPU of it if a launcher started several. It
// follows the run, so that a process that falls silent is named by the rank it holds then.
class JobProcess final : public RunObserver {
 public:
  // Processes whose `scenario` or data differ are refused.
  JobProcess(const TrainingConfig& config, int threads, const std::string& scenario = "");

  Machine machine() { return {*backend_, *transport_, pool_, replicas_in_memory_}; }
  bool leads() const { return transport_->leads(); }
  // Whether any process has RINGFAULT_FAULTS set.
  bool has_nccl_faults() const { return has_nccl_faults_; }
  const JobInfo& info() const { return info_; }

  // Called during long waits for other processes, which it may end by throwing.
  void while_waiting(std::function<void()> action);
  void on_step(const StepRecord& record) override;
  void on_resume(const RunResult& so_far) override;
  // For RunOptions::machines: a GPU's UUID, or else the node's name.
  std::vector<std::string> machines() const;
  // For RunOptions::node_names.
  std::vector<std::string> node_names() const;
  // After the run, to complete whereabouts(). Every process calls it.
  void gather_transports();
  // After the results are written. Every process calls it.
  void finish();

 private:
  void find_places(const TrainingConfig& config);
  void require_alike(const std::string& own, const char* verb);
  void require_same_input(const TrainingConfig& config, const std::string& scenario);
  void choose_transport(const TrainingConfig& config);
  void note_unused_faults();
  std::string obstacle_to_nccl(RingOptions::Carrier carrier);
  std::string describe(int process) const;

  JobInfo info_;
  std::unique_ptr<ProcessGroup> group_;
  std::unique_ptr<Backend> backend_;
  ThreadPool pool_;
  std::unique_ptr<Transport> transport_;
  // The transport again, if it is this kind.
  NcclTransport* nccl_ = nullptr;
  // Only with a group.
  std::optional<Placement> placement_;
  int replicas_in_memory_;
  bool has_nccl_faults_ = nccl::fault_file().has_value();
};

}  // namespace ringfault
