#pragma once

#include <array>
#include <initializer_list>

#include "ringfault/core/ids.hpp"
#include "ringfault/core/summary.hpp"
#include "ringfault/detect/vote/replay_vote.hpp"

namespace ringfault {

// What a check can have measured. The trainer and the PyTorch guard each take the union of what
// their checks need, and the simulator prices that union.
enum class Measurement : std::uint8_t {
  // Of each rank's own gradient, before the all-reduce.
  own_summary,
  own_loss,
  own_sketch,
  product_checksums,
  // Of each micro-batch, computed again on the next node.
  recomputed_summary,
  recomputed_sketch,
  // After the all-reduce.
  reduced_summary,
  reduced_sketch,
  weights_seal,
  optimizer_seal,
  gradient_seal,
  // After the update.
  weights_fingerprint,
  moment_bounds,
  weight_movement,
  // A micro-batch is computed again only if it is suspect, so these cost nothing in a clean step.
  recompute_on_spike,
  recompute_on_nonfinite,
  // Within each rank's own pass.
  recomputed_activations,
  attention_identities,
  activations_seal,
};

// By Measurement, as the PyTorch guard knows them.
inline constexpr std::array kMeasurementNames{"own_summary",
                                              "own_loss",
                                              "own_sketch",
                                              "product_checksums",
                                              "recomputed_summary",
                                              "recomputed_sketch",
                                              "reduced_summary",
                                              "reduced_sketch",
                                              "weights_seal",
                                              "optimizer_seal",
                                              "gradient_seal",
                                              "weights_fingerprint",
                                              "moment_bounds",
                                              "weight_movement",
                                              "recompute_on_spike",
                                              "recompute_on_nonfinite",
                                              "recomputed_activations",
                                              "attention_identities",
                                              "activations_seal"};

class MeasurementSet {
 public:
  constexpr MeasurementSet() = default;
  constexpr MeasurementSet(std::initializer_list<Measurement> members) {
    for (const Measurement member : members) bits_ |= 1U << static_cast<unsigned>(member);
  }

  void add(MeasurementSet other) { bits_ |= other.bits_; }
  bool has(Measurement member) const { return has_any_of({member}); }
  bool has_any_of(MeasurementSet other) const { return (bits_ & other.bits_) != 0; }

 private:
  unsigned bits_ = 0;
};

// A seal is a buffer's fingerprint from when it was written. It is broken if the buffer has changed
// by the time that it is used.
enum Sealed : std::uint8_t {
  kWeights,
  kOptimizer,
  kOwnGradient,
  kReducedGradient,
  kActivations,
  kSealedBuffers
};

// The measurements that need the operations of the pass, and not only its results.
inline constexpr MeasurementSet kInsideThePass{
    Measurement::product_checksums, Measurement::recomputed_activations,
    Measurement::attention_identities, Measurement::activations_seal};

// The most suspect operation in one rank's own pass.
struct WorstOperation {
  // It is above its check's limit only if the operation is known to have erred.
  double score = 0;
  // An index into Measurements::module_names.
  int module = 0;
  Role role = Role::forward;
};

// What a job has measured in one step. The lists are by rank. Only those that a check has asked for
// are up to date.
struct Measurements {
  std::vector<Summary> own, reduced;
  std::vector<double> losses;
  // SketchTotal::error_of each rank's copy of the reduced gradient.
  std::vector<double> reduce_errors;
  std::vector<WorstOperation> products, recomputed, attention;
  // A bit for each Sealed buffer.
  std::vector<unsigned> broken_seals;
  std::vector<std::uint64_t> weights;
  // From score_moments().
  std::vector<double> moment_bounds;
  // From distance_moved(): rank after rank, a distance for each of `tensor_names`. It is empty if
  // the step had no update.
  std::vector<double> distances;
  std::vector<std::string> module_names, tensor_names;

  // `norm`, `loss` and `megatron` can be judged among some consecutive ranks. The lists then begin
  // with this rank.
  Rank first_rank = 0;
  // How far apart two right computations of one gradient can lie in this job.
  double least_tolerance = 0;
  // Whether the data may often stand out by itself, as a user's own may.
  bool may_have_spiky_data = false;
};

// What a check can ask of the job once it suspects something. All ranks take part in each call,
// which may cost a pass over memory.
class JobQueries {
 public:
  JobQueries() = default;
  JobQueries(const JobQueries&) = delete;
  JobQueries& operator=(const JobQueries&) = delete;
  virtual ~JobQueries() = default;

  virtual const Placement& placement() const = 0;
  // Null if no rank can recompute another's work.
  virtual ReplayVote* replay_vote() = 0;
  // By rank: of the weights and the optimizer's state together.
  virtual std::vector<std::uint64_t> state_fingerprints() = 0;

  // The names of the tensors whose gradient has NaN or Inf on some rank.
  virtual std::vector<std::string> nonfinite_tensors(bool reduced) = 0;
  // The names of the tensors whose copies differ. The job may no longer have its gradients.
  virtual std::vector<std::string> differing_weights() = 0;
  virtual std::vector<std::string> differing_gradients() { return {}; }
};

struct AdamLimits {
  double beta1 = 0, beta2 = 0;
  // Of the gradient that the moments see, or 0 if there is none.
  double largest_norm = 0;
};

// The largest share of a bound that Adam's rule sets its state: the norm of the first moment, and
// a sketch of the second that has no signs.
double score_moments(const AdamLimits& limits, std::int64_t updates, double mean_norm,
                     const Sketch& squares);

// Whether even plain gradient descent would have changed a tensor by many roundings. `push` is the
// learning rate times the largest element of its clipped gradient.
bool had_to_move(double push, double largest_weight, double roundoff = kRoundoff);

// In learning rates. Infinite where the change is not finite, or is missing.
double distance_moved(const Summary& change, double rate, FunctionRef<bool()> had_to);

}  // namespace ringfault
