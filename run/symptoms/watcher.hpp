#pragma once

#include <map>
#include <mutex>
#include <set>

#include "ringfault/run/run_result.hpp"

namespace ringfault {

// Measures what a fault does to gradients, weights and checkpoints, by bringing all of them to
// every host in every step. So it runs only for a scenario that asks, and uses no check's code.
class Watcher final : public Tap {
 public:
  static constexpr std::int64_t kMostBytes = std::int64_t{1} << 30;

  void batch(const Work& work) override;
  Flow inspect(Stage stage, Step step, Trainer& trainer) override;
  void stored(Step step, const File& file) override;

  // Every process calls it.
  Watched result(Transport& transport);

 private:
  using Copies = std::vector<std::vector<float>>;

  void see_batches(Step step, Trainer& trainer);
  void see_reduced(const Copies& reduced);
  void see_update(const Copies& weights, const TrainingConfig& config, Step step);
  void see_replicas(const Copies& weights);

  Watched watched_;
  Copies own_;
  std::vector<float> before_;
  // By parameter, once there was an update.
  std::vector<bool> moved_;
  std::int64_t updates_ = 0, rows_ = 0;
  std::set<std::size_t> checkpoints_;
  // Hashes of the ranks' own micro-batches: the latest of this process by rank, and all by step. A
  // step that is run again replaces its row.
  std::mutex mutex_;
  std::map<Rank, std::size_t> latest_batches_;
  std::map<Step, std::vector<std::size_t>> batches_;
};

}  // namespace ringfault
