#pragma once

#include "ringfault/core/scenario/table.hpp"
#include "ringfault/detect/vote/audit.hpp"
#include "ringfault/detect/vote/finding.hpp"
#include "ringfault/detect/vote/sketch.hpp"

namespace ringfault {

struct AuditOptions {
  // Reads `tolerance` and `third_opinion`. `usual` has their defaults.
  static AuditOptions read(const Table& table, AuditOptions usual);

  // The largest Sketch::distance_to at which two gradients agree. At 0 their bits must agree.
  double tolerance = 0;
  // Whether the CPU decides in a job of one or two nodes.
  bool ask_cpu = false;
};

// The reason for blaming nobody in a job that has no Recomputer.
inline constexpr const char* kNoReplay =
    "this job cannot replay, so nothing tells a GPU from the data";

// One GPU's gradient of one micro-batch: a sketch, or a fingerprint and whether it is finite.
struct GradientDigest {
  std::uint64_t fingerprint = 0;
  bool finite = true;
  Sketch sketch;
};

// The GPUs of a job, which compute micro-batches again when asked. Digests are by owner.
class Recomputer {
 public:
  Recomputer() = default;
  Recomputer(const Recomputer&) = delete;
  Recomputer& operator=(const Recomputer&) = delete;
  virtual ~Recomputer() = default;

  virtual const Placement& placement() const = 0;
  // Without sketches.
  virtual void read_own_digests(std::vector<GradientDigest>& digests) = 0;
  // Has each owner's micro-batch computed on the next node, and sets the distance between the two
  // sketches. The ranks get no others' sketches for this, since sketches grow with the model.
  virtual void compare_with_next_node(Step step, const std::vector<Rank>& owners,
                                      std::vector<double>& distances) = 0;
  // Gives all ranks those two sketches of some of the owners.
  virtual void share_sketches(const std::vector<Rank>& owners, std::vector<GradientDigest>& own,
                              std::vector<GradientDigest>& repeats) = 0;
  // Has each owner's micro-batch computed `distance` nodes further along the ring.
  virtual void recompute(Step step, int distance, const std::vector<Rank>& owners, bool sketched,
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

  // It takes its memory here, so that an audit without a dispute allocates nothing.
  ReplayVote(Recomputer& recomputer, int ranks);

  Recomputer& recomputer() const { return recomputer_; }

  // `owners` is sorted.
  Outcome audit(Step step, const std::vector<Rank>& owners, AuditOptions options);
  Outcome audit_everyone(Step step, AuditOptions options) {
    return audit(step, everyone_, options);
  }

 private:
  // Returns the largest distance, and leaves in `suspects` the owners that need a vote.
  double compare_sketches(Step step, std::vector<Rank>& suspects, bool all_need_a_vote);
  // Digests of one micro-batch that agree get the same number.
  std::uint64_t ballot_for(Rank owner, const GradientDigest& digest);
  Blame settle(Step step, std::vector<Audit> disputed);
  Blame settle_on_cpu(Step step, std::vector<Audit>& audits);

  Recomputer& recomputer_;
  // Of the audit that is under way.
  AuditOptions options_;
  std::vector<Rank> everyone_, suspects_;
  std::vector<double> distances_;
  // By owner: its own digest, and that of the node that was asked last.
  std::vector<GradientDigest> own_, repeats_;
  // By owner: the distinct sketches so far.
  std::vector<std::vector<Sketch>> distinct_;
};

}  // namespace ringfault
