#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ringfault/inject/link_injector.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// One element that a fault hit.
struct Injection {
  // Into the list of faults.
  int fault = 0;
  Step step = 0;
  Gpu gpu;
  // Whose work it was: in an audit, not that of the rank on `gpu`.
  Rank work_of = 0;
  bool audit = false;
  ElementChange element;
};

// What a fault did in a run. Unlike the list of injections, these counts have no limit. For a
// link with an error rate, the elements are bits.
struct FaultTally {
  std::int64_t firings = 0;
  std::int64_t elements = 0;
  std::int64_t changed = 0;
  std::int64_t listed = 0;
};

// Makes the faults happen. Attach it first, so that other taps see faulty devices.
class Injector final : public Tap {
 public:
  Injector(std::vector<Fault> faults, const TrainingPlan& plan);

  void begin_step(Step step) override;
  void begin_work(const Work& work) override;
  void pass(const Work& work, Tensor gradient, Next next) override;
  void operation(const Work& work, const OperationLabel& label, const Operation& operation,
                 NextOperation next) override;
  void all_reduce(Step step, Trainer& trainer, Next next) override;
  void delivered(Step step, const Message& message) override;
  void reduced(const Work& work) override;
  void checkpoint(Step step, Next next) override;
  void stored(Step step, const File& file) override;

  // Another machine has taken this node's number, and has none of its faults.
  void retire(Node node);
  // After the ranks have become fewer, and have other numbers.
  void regroup(const Placement& placement);

  // What the faults have done, and what they have still to do.
  struct State {
    std::vector<Trigger::State> triggers;
    std::vector<FaultTally> tallies;
    std::vector<Injection> injections;
    std::vector<Port> ports;
  };
  // Every process calls it.
  State state(Transport& transport) const;
  void restore(State state);

  // After each step and checkpoint, in every process: gathers what happened, and returns the new
  // injections.
  std::span<const Injection> collect(Trainer& trainer);

  const std::vector<Fault>& faults() const { return faults_; }
  const std::vector<FaultTally>& tallies() const { return tallies_; }
  const std::vector<Injection>& injections() const { return injections_; }
  const std::vector<Port>& ports() const { return links_.ports(); }

 private:
  struct Firing {
    int fault;
    std::int64_t elements = 0, changed = 0;
  };
  // What one rank's GPU has done since the last collect().
  struct Pending {
    std::vector<Firing> firings;
    std::vector<Injection> injections;
  };
  struct PendingSize {
    std::size_t firings, injections;
  };

  void strike(const Work& work, Site site, FunctionRef<Tensor(const Target&)> locate);
  // `cause` has all but the element.
  void fire(Injection cause, Device& device, Tensor tensor, std::int64_t occasion,
            Pending& pending);
  void tally(const Pending& pending, std::vector<Injection>& fresh);

  const Layout& layout_;
  std::vector<Fault> faults_;
  LinkInjector links_;
  // For a software fault, this step's occasion if it fires: all GPUs must agree on it.
  std::vector<std::optional<std::int64_t>> software_occasions_;
  std::vector<Pending> pending_;
  // The faults that strike the checkpoint being written, each with its occasion.
  std::vector<std::pair<int, std::int64_t>> on_disk_;
  Pending pending_on_disk_;
  std::vector<PendingSize> pending_sizes_;
  std::vector<FaultTally> tallies_;
  std::vector<Injection> injections_;
};

}  // namespace ringfault
