#pragma once

#include "ringfault/core/scenario/document.hpp"
#include "ringfault/sim/check_costs.hpp"
#include "ringfault/sim/degraded_link.hpp"

namespace ringfault::sim {

enum class Engine : std::uint8_t { automatic, simgrid, fast };

// A scenario as `ringfault sim` reads it.
struct SimConfig {
  // Throws InputError, also for a key that no part knows. The planner reads [plan] first, and
  // does not have it passed over, so that a misspelt key there is refused too.
  // So it is with the tables of a case for the link doctor.
  static SimConfig read(Document& document, bool pass_over_plan = true, bool pass_over_case = true);

  // Without its slow GPUs, and the entries of [[links]] that stall or lose frames.
  SimConfig without_defects() const;

  std::uint64_t seed;
  Topology topology;
  Workload workload;
  std::vector<DegradedLink> links;
  std::vector<CheckCost> checks;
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
