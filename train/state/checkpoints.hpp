#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "ringfault/core/output_file.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// A run's checkpoints. Checkpoint c is rank 0's state after step c. Without a folder they are
// nameless temporary files, so memory does not grow with them either way.
class Checkpoints {
 public:
  // A folder that holds another run's checkpoints is an InputError, unless they may be overwritten.
  Checkpoints(const CheckpointPlan& plan, Overwrite overwrite, bool leads);

  bool due(Step step) const { return step % plan_.every == 0; }
  void save(Trainer& trainer, Step step);

  // Drops the oldest beyond the number to keep, but neither checkpoint 0 nor the newest at or
  // before any of the `needed` steps.
  void prune(const std::vector<Step>& needed);

  bool has(Step checkpoint) const { return saved_.contains(checkpoint); }

  Step newest_at_or_before(Step step) const;

  // Also drops the later checkpoints, which may hold what the fault did.
  void roll_back(Trainer& trainer, Step checkpoint);

 private:
  void prepare_folder(Overwrite overwrite) const;
  void write(Trainer& trainer, Step step);
  void drop(Step step);

  const CheckpointPlan& plan_;
  bool leads_;
  // Only the leader of a run without a folder holds files here.
  std::map<Step, std::optional<File>> saved_;
};

}  // namespace ringfault
