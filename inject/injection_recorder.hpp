#pragma once

#include <span>
#include <vector>

#include "ringfault/inject/fault.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// One element that a fault hit.
struct Injection {
  // The index in the list of faults.
  int fault = 0;
  Step step = 0;
  Gpu gpu;
  // The rank whose work it was. In an audit, `gpu` usually holds another rank.
  Rank work_of = 0;
  bool audit = false;
  ElementChange element;
  // The index in the fault's targets.
  int target = 0;
};

// What a fault did in a run. Unlike the list of injections, these counts have no limit. For a
// link with an error rate, the elements are bits.
struct FaultTally {
  std::int64_t firings = 0;
  std::int64_t elements = 0;
  std::int64_t changed = 0;
  std::int64_t listed = 0;
};

// Records what the faults do on each GPU, and gathers those records into every process.
class InjectionRecorder {
 public:
  struct Firing {
    int fault;
    std::int64_t elements = 0, changed = 0;
    // See first_shifts(). Later firings leave it at 0.
    double shift = 0;
  };
  // What has happened in one place since the last collect(). Only one thread writes to it.
  struct Pending {
    // The latest firing of that fault, or null.
    Firing* latest(int fault);

    std::vector<Firing> firings;
    std::vector<Injection> injections;
  };

  // `faults` must outlive the recorder.
  InjectionRecorder(std::vector<Fault>& faults, int ranks)
      : faults_(faults),
        by_rank_(ranks),
        sizes_(ranks),
        tallies_(faults.size()),
        first_shifts_(faults.size()) {}

  int ranks() const { return static_cast<int>(by_rank_.size()); }
  void resize(int ranks) { by_rank_.resize(ranks); }
  Pending& on_rank(Rank holder) { return by_rank_[holder]; }
  Pending& in_checkpoint() { return in_checkpoint_; }

  // Adds an element to the latest firing of its fault.
  void add(Pending& pending, const Injection& injection) const;

  // Whether the latest firing of that fault is its first.
  bool is_first(const Pending& pending, int fault) const;
  // Gathers what is pending, spends the faults that fired, and returns the new injections. Every
  // process calls it, and all pass the same `with_checkpoint`.
  std::span<const Injection> collect(Trainer& trainer, bool with_checkpoint);

  const std::vector<FaultTally>& tallies() const { return tallies_; }
  // By fault: the furthest that its first firing moved an element, over the root mean square of
  // that tensor. It is infinite if the element is no longer finite, and 0 for a defect or a link.
  const std::vector<double>& first_shifts() const { return first_shifts_; }
  const std::vector<Injection>& injections() const { return injections_; }
  void restore(std::vector<FaultTally> tallies, std::vector<Injection> injections);

 private:
  struct PendingSize {
    std::size_t firings, injections;
  };

  void tally(const Pending& pending, std::vector<Injection>& fresh);

  std::vector<Fault>& faults_;
  std::vector<Pending> by_rank_;
  Pending in_checkpoint_;
  std::vector<PendingSize> sizes_;
  std::vector<FaultTally> tallies_;
  std::vector<double> first_shifts_;
  std::vector<Injection> injections_;
};

}  // namespace ringfault
