#pragma once

#include "ringfault/detect/scoring/audit.hpp"
#include "ringfault/detect/scoring/finding.hpp"
#include "ringfault/detect/scoring/sketch.hpp"

namespace ringfault {

// One GPU's gradient of one micro-batch. Without a tolerance only the fingerprint counts, and with
// one only the sketch.
struct GradientDigest {
  std::uint64_t fingerprint = 0;
  Sketch sketch;
};

// The GPUs of a job, which compute micro-batches again when asked. Opinions are by owner.
class Recomputer {
 public:
  Recomputer() = default;
  Recomputer(const Recomputer&) = delete;
  Recomputer& operator=(const Recomputer&) = delete;
  virtual ~Recomputer() = default;

  virtual const Placement& placement() const = 0;
  virtual void read_own_digests(std::vector<GradientDigest>& digests) = 0;
  virtual void recompute(Step step, int distance, const std::vector<Rank>& owners,
                         std::vector<GradientDigest>& digests) = 0;
  // See blame_if_weights_differ.
  virtual std::optional<Blame> compare_weights() = 0;

  // The tensors in which these owners' gradients differ from those that the next node has just
  // computed, if that can be told.
  virtual std::vector<std::string> tensors_that_differ(const std::vector<Rank>& /*owners*/) {
    return {};
  }

  // Whether a CPU would give the GPUs' very bits.
  virtual bool has_cpu() const { return false; }
  virtual GradientDigest ask_cpu(Step /*step*/, Rank /*owner*/) { return {}; }
};

// Compares each owner's gradient with the next node's, and settles who is wrong.
class ReplayVote {
 public:
  struct Outcome {
    // The number of micro-batches that differ; with a tolerance, the largest distance.
    double score = 0;
    std::vector<Rank> disputed;
    std::vector<std::string> tensors;
    Blame blame;
  };

  ReplayVote(Recomputer& recomputer, AuditOptions options, int ranks);

  // `owners` is sorted.
  Outcome audit(Step step, const std::vector<Rank>& owners);
  // The check `replay`.
  Inspection replay(Step step);
  // Gives a suspicion its blame, or clears it.
  Finding confirm(Step step, const std::vector<Rank>& suspects, std::string kind,
                  std::string evidence);

 private:
  // Opinions on one micro-batch that agree get the same number.
  std::uint64_t ballot_for(Rank owner, const GradientDigest& digest);
  Blame settle(Step step, std::vector<Audit> disputed);
  Blame settle_on_cpu(Step step, std::vector<Audit>& audits);

  Recomputer& recomputer_;
  AuditOptions options_;
  std::vector<Rank> everyone_;
  // By owner: its own, and that of the node that was asked last.
  std::vector<GradientDigest> own_, repeats_;
  // By owner: the distinct opinions so far.
  std::vector<std::vector<Sketch>> distinct_;
};

}  // namespace ringfault
