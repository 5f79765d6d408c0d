#pragma once

#include "ringfault/core/file.hpp"
#include "ringfault/train/trainer.hpp"

// Rank 0's replica as safetensors, with Hugging Face's names. Every process of a job calls these;
// `file` is null in all but the leader.
namespace ringfault {

void save_weights(Trainer& trainer, const File* file);

// Adds the optimizer's state, the step, and the fingerprint of what the device held.
void save_checkpoint(Trainer& trainer, Step step, const File* file,
                     const std::string& run_state = "");

// That fingerprint.
std::uint64_t checkpoint_fingerprint(Trainer& trainer);

// Whether a checkpoint would hold neither NaN nor Inf.
bool state_is_finite(Trainer& trainer);

// Rank 0's device does not hold what the file says it should.
class DamagedInDevice : public RunError {
 public:
  using RunError::RunError;
};

// Into every replica. A file that does not match its fingerprint is a RunError.
void load_checkpoint(Trainer& trainer, const File* file);

}  // namespace ringfault
