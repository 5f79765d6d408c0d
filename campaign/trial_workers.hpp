#pragma once

#include <deque>
#include <functional>

#include "ringfault/campaign/scoring/journal.hpp"
#include "ringfault/campaign/trial_runner.hpp"
#include "ringfault/net/process_group.hpp"
#include "ringfault/net/thread_transport.hpp"

namespace ringfault {

// One thread, and the device on which it runs all ranks of a trial.
struct Worker {
  // `place` is among all the workers of this host.
  Worker(const TrainingConfig& config, int place, int workers_on_host,
         std::vector<std::string>& notes);

  Machine machine() { return {*backend, transport, pool, replicas}; }

  std::unique_ptr<Backend> backend;
  ThreadPool pool{1};
  ThreadTransport transport{pool};
  int replicas = 0;
  // Host, hardware and worker.
  std::string name;
  std::optional<TrialRunner> runner;
};

// All the workers of a campaign: those of this process, or one in each that a launcher started.
class TrialWorkers {
 public:
  using Work = FunctionRef<CampaignRecord(Worker&, std::int64_t number)>;
  // In the leading process, one call at a time.
  using Take = FunctionRef<void(const CampaignRecord&)>;

  // One worker for each GPU, or `threads` on the CPU.
  TrialWorkers(const TrainingConfig& config, int threads);

  bool leads() const { return !group_ || group_->index() == 0; }
  std::deque<Worker>& local_workers() { return workers_; }
  std::vector<std::string>& notes() { return notes_; }

  // The lists are the leader's. Every process makes these calls. `avoid` is empty, or has for each
  // number the name of a worker that should not get it.
  void share_out(std::vector<std::int64_t> numbers, const std::vector<std::string>& avoid,
                 Work work, Take take);
  // By process.
  std::vector<std::string> gather(const std::string& own) {
    return group_ ? group_->gather_texts(own) : std::vector{own};
  }
  void finish();

 private:
  void share_out_locally(const std::vector<std::int64_t>& numbers, const std::vector<int>& chosen,
                         Work work, Take take);
  void share_out_in_rounds(std::vector<std::int64_t> numbers, const std::vector<int>& chosen,
                           Work work, Take take);

  std::unique_ptr<ProcessGroup> group_;
  std::deque<Worker> workers_;
  // Of all workers in all processes.
  std::vector<std::string> names_;
  std::vector<std::string> notes_;
};

}  // namespace ringfault
