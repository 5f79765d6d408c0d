#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ringfault/core/ids.hpp"
#include "ringfault/core/random.hpp"
#include "ringfault/core/scenario/table.hpp"
#include "ringfault/sim/busy_spells.hpp"

namespace ringfault::sim {

// What the GPUs do in a step. No all-reduce can end before the slowest has its bucket, so only that
// one's time counts.
class Workload {
 public:
  struct Bucket {
    double bytes = 0;
    // The share of the compute time after which it is ready.
    double ready_at = 1;
  };

  // Reads from [sim], and [[slow_gpus]].
  Workload(const Table& root, int ranks, std::uint64_t seed);

  void mend_gpus() {
    for (Group& group : groups_) group.factor = 1;
    slow_ranks_.clear();
  }

  double gradient_bytes() const { return gradient_bytes_; }
  const std::vector<Bucket>& buckets() const { return buckets_; }
  Duration compute_time() const { return compute_time_; }
  bool has_jitter() const { return jitter_ > 0; }
  const BusySpells& busy() const { return busy_; }
  // Whether two steps can differ.
  bool varies() const;
  // Without jitter, once every slow GPU has slowed.
  Duration slowest_usual_time() const;
  Duration slowest_time(Step step) const;
  // One rank's mean compute time over the `steps` steps up to `step`.
  Duration mean_time(Rank rank, Step step, Step steps) const;

 private:
  // GPUs of one speed.
  struct Group {
    double factor = 1;
    Step from_step = 1;
    int count = 0;
  };

  double gradient_bytes_;
  Duration compute_time_;
  double jitter_;
  std::vector<Bucket> buckets_;
  std::vector<Group> groups_;
  // Each slow GPU's factor, and the step from which it holds.
  std::map<std::int64_t, std::pair<double, Step>> slow_ranks_;
  RandomStream random_;
  BusySpells busy_;
};

}  // namespace ringfault::sim
