#pragma once

#include <memory>
#include <vector>

#include "ringfault/inject/defect.hpp"
#include "ringfault/inject/execution_unit.hpp"
#include "ringfault/inject/fault_spec.hpp"
#include "ringfault/inject/target.hpp"

namespace ringfault {

// What a fault does in the built-in trainer, and to which elements.
struct FaultEffect {
  // The first of targets(). If the fault has no targets, only its site is set.
  Target target;
  // A fault has either a corruption or a defect. A link with an error rate has neither.
  std::shared_ptr<const Corruption> corruption;
  std::shared_ptr<const Defect> defect;
  // Only at the site `unit`, where it chooses the elements in place of Target::elements.
  std::shared_ptr<const ExecutionUnit> unit;
  // All targets, if a pattern names the tensors.
  std::optional<std::vector<Target>> target_set;

  std::span<const Target> targets() const {
    if (target_set) return *target_set;
    return {&target, target.name.empty() ? 0U : 1U};
  }
  // The target that Injection::target stands for.
  const Target& target_at(int place) const { return target_set ? target_set->at(place) : target; }
  // True if the key `above` has left out every tensor.
  bool strikes_nothing() const { return target_set && target_set->empty(); }
  // How often a fault at a site in the pass can fire in one forward and backward pass.
  std::int64_t occasions_in_a_pass() const;
};

// One entry of [[faults]] or [[links]] in the built-in trainer, on one of the entry's ranks.
struct Fault : FaultSpec, FaultEffect {
  // The GPU that holds `rank` at the start.
  Gpu gpu;
  // The entry's position in [[faults]] and [[links]] together.
  int entry = 0;
};

// Reads [[faults]], then [[links]], and the [network] that they need.
std::vector<Fault> read_faults(const Table& root, const TrainingConfig& config,
                               std::vector<std::string>* notes = nullptr);

}  // namespace ringfault
