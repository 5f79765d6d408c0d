#pragma once

#include <optional>

#include "ringfault/detect/audit.hpp"
#include "ringfault/detect/check.hpp"
#include "ringfault/detect/per_replica.hpp"
#include "ringfault/detect/sketch.hpp"

namespace ringfault {

// The vote among the replicas, if their weights differ. Then an audit would judge weights and not
// GPUs, and two wrong replicas could outvote a right one.
std::optional<Blame> blame_if_replicas_differ(Trainer& trainer);

// Has micro-batches computed again, at Stage::own_gradient.
class Auditor {
 public:
  struct Options {
    // Reads `tolerance` and `third_opinion`.
    static Options read(const Table& settings, Options usual);

    // Of Sketch::distance_to. At 0 the bits must agree.
    double tolerance = 0;
    // With one or two nodes.
    bool ask_cpu = false;
  };

  // For an alarm from a statistical check, whose cause is gross if it is the GPU's.
  static constexpr Options kConfirming{1e-4, true};

  struct Outcome {
    // The number of micro-batches that differ; with a tolerance, the largest distance.
    double score = 0;
    std::vector<Rank> disputed;
    Blame blame;
  };

  Auditor(Trainer& trainer, Options options);

  // `owners` is sorted.
  Outcome audit(Step step, const std::vector<Rank>& owners);
  // Gives a suspicion its blame, or clears it.
  Finding confirm(Step step, const std::vector<Rank>& suspects, std::string kind,
                  std::string evidence);

 private:
  struct Opinion {
    std::uint64_t fingerprint = 0;
    Sketch sketch;
  };

  void hear_owners();
  void hear_auditors(Step step, int distance, const std::vector<Rank>& owners);
  Opinion ask_cpu(Step step, Rank owner);
  // Opinions on one micro-batch that agree get the same number.
  std::uint64_t ballot_for(Rank owner, const Opinion& opinion);
  Blame settle(Step step, std::vector<Audit> disputed);
  Blame settle_on_cpu(Step step, std::vector<Audit>& audits);

  Trainer& trainer_;
  Options options_;
  PerReplica<Sketcher> sketchers_;
  // By owner: its own, and that of the node that was asked last.
  std::vector<Opinion> own_, repeats_;
  std::vector<Summary> summaries_;
  std::vector<Sketch> sketches_;
  // By owner: the distinct opinions so far.
  std::vector<std::vector<Sketch>> heard_;
};

}  // namespace ringfault
