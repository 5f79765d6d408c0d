#pragma once

#include <set>

#include "ringfault/train/state/checkpoint_file.hpp"
#include "ringfault/train/state/checkpoint_store.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

struct DamagedCheckpoint {
  Step step = 0;
  // It starts with the file's name.
  std::string reason;
};

// A run's checkpoints. Checkpoint c is rank 0's state after step c. Checkpoint 0 always exists,
// since it can be made again. Every process makes every call.
class Checkpoints {
 public:
  // A folder that holds another run's checkpoints is an InputError, unless they may be overwritten.
  Checkpoints(const CheckpointConfig& config, Overwrite overwrite, bool leads);
  // Takes over what the folder holds.
  Checkpoints(const CheckpointConfig& config, Transport& transport);

  bool due(Step step) const { return step % config_.every == 0; }
  void save(Trainer& trainer, Step step);
  void save(Trainer& trainer, Step step, FunctionRef<std::string()> run_state);
  // Of the checkpoint that the trainer has just loaded.
  void replace_run_state(Trainer& trainer, Step checkpoint, const std::string& run_state);

  // Drops the oldest beyond the number to keep, but neither checkpoint 0 nor the newest at or
  // before any of the `needed` steps.
  void prune(const std::vector<Step>& needed);

  bool has(Step checkpoint) const { return saved_.contains(checkpoint); }
  const std::set<Step>& steps() const { return saved_; }
  Step newest_at_or_before(Step step) const;

  // Nothing if it is damaged. It is then set aside, and listed.
  std::optional<CheckpointLabel> verify(const Trainer& trainer, Step checkpoint);
  // Loads the newest sound checkpoint at or before the step, and tells which that is.
  Step load(Trainer& trainer, Step step);
  // Also drops the later checkpoints, which may hold what the fault did.
  Step roll_back(Trainer& trainer, Step step);

  // For a run with a folder: its state during a recovery, or nothing. Only the leader's is put.
  std::string interim(Transport& transport) const;
  void put_interim(const std::string& run_state);
  // A file of weights that lasts as long as that state. Only the leader calls these.
  void put_interim_weights(const File& weights) { store_->put_interim_weights(weights); }
  void copy_interim_weights(const File& target) const { store_->copy_interim_weights(target); }
  // In between, the files of dropped checkpoints stay, for a recovery that is begun again.
  void hold_files() { held_.emplace(); }
  void release_files();

  // Those found since the last take_damaged().
  const std::vector<DamagedCheckpoint>& damaged() const { return damaged_; }
  std::vector<DamagedCheckpoint> take_damaged() { return std::exchange(damaged_, {}); }

 private:
  void write(Trainer& trainer, Step step, const std::string& run_state, const TapChain& taps);
  void drop(Step step);

  const CheckpointConfig& config_;
  // In the leading process.
  std::optional<CheckpointStore> store_;
  std::set<Step> saved_;
  std::optional<std::vector<Step>> held_;
  std::vector<DamagedCheckpoint> damaged_;
};

}  // namespace ringfault
