#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "ringfault/inject/site_context.hpp"

namespace ringfault {

// The injector's part for the site `checkpoint`. Its faults change a file that has been written.
class CheckpointInjector {
 public:
  // The arguments must outlive it.
  CheckpointInjector(std::vector<Fault>& faults, const TrainingConfig& config,
                     InjectionRecorder& recorder)
      : faults_(faults), config_(config), recorder_(recorder) {}

  // Decides which faults fire in this checkpoint. Every process calls it.
  void begin(Step step);
  // Runs those faults on the file. Only the leading process calls it.
  void stored(Step step, const File& file);
  // Returns whether a fault took part in a checkpoint since the last call.
  bool end() { return !std::exchange(due_, {}).empty(); }

 private:
  // Runs the fault on copies of its targets in the host's memory.
  using Strike = FunctionRef<void(SiteContext::Locate)>;

  void run_fault(int index, std::optional<std::int64_t> occasion, Step step, const File& file);
  void strike_recorded_step(const File& file, DeviceMemory& host, Strike strike) const;
  static void strike_weights(const Fault& fault, const File& file, DeviceMemory& host,
                             Strike strike);

  std::vector<Fault>& faults_;
  const TrainingConfig& config_;
  InjectionRecorder& recorder_;
  // The faults that take part in this checkpoint, each with its occasion if it fires. A defect sees
  // every checkpoint, even if it does not fire.
  std::vector<std::pair<int, std::optional<std::int64_t>>> due_;
  // By fault.
  std::map<int, DefectState> defects_;
};

}  // namespace ringfault
