#include "ringfault/detect/measure/gradient_sketches.hpp"

#include <algorithm>

namespace ringfault {

void GradientSketches::sketch_own() {
  own_.resize(trainer_.placement().ranks());
  trainer_.for_each_replica([&](Replica& replica, Rank rank) {
    own_[rank] = sketchers_.of(replica, rank)(replica.device(), replica.gradient);
  });
}

// The totals are added in a binary tree over the ranks, so a rank receives at most log2(ranks) of
// them, and the order does not depend on the number of processes.
const SketchTotal& GradientSketches::add_up_own() {
  Transport& transport = trainer_.transport();
  const std::vector<Gpu>& gpus = trainer_.placement().gpus();
  const int ranks = trainer_.placement().ranks();
  const auto bytes_of = [&](Rank rank) {
    totals_[rank].values.resize(2 * shape().segments);
    return std::as_writable_bytes(std::span(totals_[rank].values));
  };
  totals_.resize(ranks);
  for (Rank rank = 0; rank < ranks; ++rank) {
    if (transport.hosts(gpus[rank])) totals_[rank].start_with(own_[rank]);
  }
  for (int distance = 1; distance < ranks; distance *= 2) {
    for (Rank from = distance; from < ranks; from += 2 * distance) {
      const Rank to = from - distance;
      if (!transport.hosts(gpus[from]) && !transport.hosts(gpus[to])) continue;
      transport.send(bytes_of(from), gpus[from], gpus[to]);
      if (transport.hosts(gpus[to])) totals_[to].add(totals_[from]);
    }
  }
  transport.broadcast(bytes_of(0), gpus[0]);
  return totals_[0];
}

void GradientSketches::score_reduced(std::vector<double>& by_rank) {
  const SketchTotal& total = add_up_own();
  trainer_.gather(by_rank, [&](Replica& replica, Rank rank) {
    return total.error_of(sketchers_.of(replica, rank)(replica.device(), replica.gradient),
                          trainer_.placement().ranks(), shape());
  });
}

void GradientSketches::sketch_repeats(Step step, int distance, const std::vector<Rank>& owners) {
  const ParallelLayout layout = trainer_.placement().layout();
  repeats_.resize(trainer_.placement().ranks());
  trainer_.for_each_replica([&](Replica& replica, Rank auditor) {
    const Rank owner = layout.recomputer_of(auditor, -distance);
    if (!std::ranges::binary_search(owners, owner)) return;
    trainer_.audit(step, owner, auditor);
    repeats_[owner] = sketchers_.of(replica, auditor)(replica.device(), replica.audit_gradient);
  });
  Transport& transport = trainer_.transport();
  const std::vector<Gpu>& gpus = trainer_.placement().gpus();
  // Every other node receives first, or each node would wait for the one before it.
  for (const int turn : {0, 1}) {
    for (const Rank owner : owners) {
      const Gpu from = gpus[layout.recomputer_of(owner, distance)], to = gpus[owner];
      if (to.node % 2 != turn || (!transport.hosts(from) && !transport.hosts(to))) continue;
      repeats_[owner].segments.resize(shape().segments);
      transport.send(repeats_[owner].bytes(), from, to);
    }
  }
}

void GradientSketches::measure_distances(const std::vector<Rank>& owners,
                                         std::vector<double>& by_rank) {
  trainer_.gather(by_rank, [&](Replica& /*replica*/, Rank rank) {
    return std::ranges::binary_search(owners, rank) ? own_[rank].distance_to(repeats_[rank]) : 0;
  });
}

const Sketch& GradientSketches::share(Sketch& sketch, Rank owner) {
  sketch.segments.resize(shape().segments);
  trainer_.transport().broadcast(sketch.bytes(), trainer_.placement().gpus()[owner]);
  return sketch;
}

}  // namespace ringfault
