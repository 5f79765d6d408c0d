#pragma once

#include "ringfault/inject/injection_recorder.hpp"

namespace ringfault {

// A fault at its site in one execution. It runs the fault's corruption or defect there, and records
// each change under the fault's latest firing.
struct SiteContext {
  // Returns the tensor of a target, or an empty tensor if this execution does not have it.
  using Locate = FunctionRef<Tensor(const Target&)>;

  void corrupt(std::int64_t occasion) const;
  // Gives `action` the arguments for one of the defect's hooks.
  void call_defect(DefectState& state, bool fires,
                   FunctionRef<void(const DefectCall&)> action) const;
  void record(int target, const ElementChange& change) const;

  const Fault& fault;
  // The fields that all injections here share: all but `element` and `target`.
  Injection cause;
  const TrainingConfig& config;
  Device& device;
  Locate locate;
  const InjectionRecorder& recorder;
  InjectionRecorder::Pending& pending;
  const HoldGraph& hold_graph;
  // A checkpoint has no replica.
  Replica* replica = nullptr;
  Rank holder = 0;
};

}  // namespace ringfault
