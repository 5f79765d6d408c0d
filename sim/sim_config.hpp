#pragma once

#include "ringfault/core/scenario/document.hpp"
#include "ringfault/core/scenario/readers.hpp"
#include "ringfault/sim/check_costs.hpp"
#include "ringfault/sim/degraded_link.hpp"

namespace ringfault::sim {

enum class Engine : std::uint8_t { automatic, simgrid, fast };

// A scenario as `ringfault sim` reads it.
struct SimConfig {
  // A reader other than `sim` has read its own tables before. Throws InputError.
  static SimConfig read(Document& document, Reader reader = Reader::sim);

  // Without its slow GPUs, and the entries of [[links]] that stall or lose frames.
  SimConfig without_defects() const;

  std::uint64_t seed;
  Topology topology;
  Workload workload;
  std::vector<DegradedLink> links;
  std::vector<CheckCost> checks;
  StepWork ledger;
  bool pipelined;
  Engine engine;
  Step steps;
  // Of the simulator's own running time.
  Duration time_limit;
  // Between a recording's samples.
  Duration record_every;

  // For what a fault costs until it is found.
  double fault_probability;
  Step checkpoint_every;
  Duration restart_time;

  // For messages.
  std::string engine_origin, steps_origin;
  std::vector<std::string> notes;
  std::string resolved_scenario;
};

}  // namespace ringfault::sim
