#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ringfault/inject/fault.hpp"
#include "ringfault/link/model/wire.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// The port of one GPU.
struct Port {
  Rank rank = 0;
  Gpu gpu;
  link::PortCounters counters;
};

// The injector's part for the site `link`. A link's fault lives in the GPU that it leaves, and
// shows where the message arrives.
class LinkInjector {
 public:
  // What a fault did to one message: an element that it hit, or else how many bits it made wrong.
  using Report = FunctionRef<void(int fault, const ElementChange* element, std::int64_t bits)>;

  // `faults` must outlive it.
  LinkInjector(std::vector<Fault>& faults, int ranks);

  // In every process, so that all agree on which faults fire.
  void begin_all_reduce(Step step, const Placement& placement);
  void delivered(Step step, const Message& message, Report report);
  // After each step, in every process.
  void collect(Trainer& trainer);

  // Those at the ends of links with a wire fault.
  const std::vector<Port>& ports() const { return ports_; }
  void restore(std::vector<Port> ports) { ports_ = std::move(ports); }

 private:
  void corrupt(int index, const Message& message, Tensor target,
               FunctionRef<void(const ElementChange&)> log);
  Port& port_of(Rank rank, const Placement& placement);

  std::vector<Fault>& faults_;
  // By fault, if it fires in this all-reduce.
  std::vector<std::optional<std::int64_t>> occasions_;
  // By sender: the network of a link that has a wire fault, else null.
  std::vector<const link::Network*> wires_;
  // By receiver, in this step.
  std::vector<link::PortCounters> fresh_;
  std::vector<std::int64_t> messages_;
  std::vector<Port> ports_;
};

}  // namespace ringfault
