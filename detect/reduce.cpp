#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/copies.hpp"
#include "ringfault/detect/history.hpp"
#include "ringfault/detect/per_replica.hpp"
#include "ringfault/detect/sketch.hpp"

namespace ringfault {
namespace {

// The sketch of a mean is the mean of the sketches. The score is the largest difference between the
// two, as a multiple of what rounding can make.
class ReduceCheck final : public Check {
 public:
  ReduceCheck(Trainer& trainer, double threshold)
      : trainer_(trainer), threshold_(threshold), sketchers_(trainer) {}

  std::optional<Inspection> inspect(Stage stage, Step /*step*/) override {
    if (stage == Stage::updated_weights) return std::nullopt;
    trainer_.gather(stage == Stage::own_gradient ? own_ : reduced_,
                    [&](Replica& replica, Rank rank) {
                      return sketchers_.of(replica, rank)(replica.device(), replica.gradient);
                    });
    if (stage == Stage::own_gradient) return std::nullopt;
    Inspection inspection;
    for (int segment = 0; segment < Sketch::kSegments; ++segment)
      inspection.score = std::max(inspection.score, excess_in(segment));
    if (inspection.score <= threshold_) return inspection;
    std::vector<std::uint64_t> copies;
    for (const Readings& readings : trainer_.readings())
      copies.push_back(readings.gradient.fingerprint);
    const Vote vote = vote_among(trainer_.placement(), copies);
    inspection.finding = {
        "checksum",
        fmt::format(
            "the reduced gradient is off the ranks' mean by {:.3g} times the rounding bound",
            inspection.score),
        {},
        blame_for_reduced(vote)};
    return inspection;
  }

 private:
  double excess_in(int segment) const {
    const auto ranks = static_cast<double>(own_.size());
    double sum = 0;
    double magnitude = 0;
    for (const Sketch& own : own_) {
      sum += own.sums[segment];
      magnitude += own.magnitudes[segment];
    }
    // What was not finite before, or may overflow, is not the all-reduce's doing.
    if (!(magnitude < 1e38)) return 0;
    // In any order an element takes ranks - 1 additions and two roundings in the division. Each of
    // the two sketches takes two more. The constant covers underflow.
    const double roundings = (ranks + 5) * kRoundoff;
    const double bound = roundings / (1 - roundings) * magnitude / ranks + 1e-30;
    double largest = 0;
    for (const Sketch& copy : reduced_)
      largest = std::max(largest, times_above(std::abs(copy.sums[segment] - sum / ranks), bound));
    return largest;
  }

  Trainer& trainer_;
  double threshold_;
  PerReplica<Sketcher> sketchers_;
  std::vector<Sketch> own_, reduced_;
};

}  // namespace

CheckRecipe read_reduce_check(const Table& settings) {
  const double threshold = settings.number("threshold", 1, {});
  return {
      [threshold](Trainer& trainer) { return std::make_unique<ReduceCheck>(trainer, threshold); },
      {threshold, Limit::Kind::bound}};
}

}  // namespace ringfault
