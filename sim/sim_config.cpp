#include "ringfault/sim/sim_config.hpp"

namespace ringfault::sim {

SimConfig SimConfig::read(Document& document, Reader reader) {
  const Table root = document.root();
  const Table sim = root.table("sim");
  const auto seed = static_cast<std::uint64_t>(root.integer("seed", 1, {}));
  Topology topology(root, seed);
  Workload workload(root, topology.cluster().ranks(), seed);
  std::vector<std::string> notes;
  std::vector<DegradedLink> links = read_links(root, topology, workload.busy(), seed, notes);
  CheckCosts costs = read_check_costs(root, topology, workload, reader == Reader::plan, notes);
  if (topology.cluster().ranks() == 1 && workload.compute_time() == Duration(0)) {
    sim.fail("compute_time", "must be above 0 for one rank, which has no all-reduce");
  }
  if (root.has("faults"))
    notes.emplace_back("[[faults]] is for `ringfault run`, and is not simulated; [[links]] is");
  SimConfig config{
      .seed = seed,
      .topology = std::move(topology),
      .workload = std::move(workload),
      .links = std::move(links),
      .checks = std::move(costs.checks),
      .ledger = std::move(costs.ledger),
      .pipelined = sim.boolean("pipelined", false),
      .engine = static_cast<Engine>(sim.choice("engine", "auto", {"auto", "simgrid", "fast"})),
      .steps = sim.integer("steps", 100, {1, 1'000'000'000'000}),
      .time_limit = sim.duration("time_limit", "1h"),
      .record_every = sim.duration("record_every", "10s"),
      .fault_probability = sim.number("fault_probability", 0.1, {1e-12, 1}),
      .checkpoint_every = root.table("train").integer("checkpoint_every", 20, {1}),
      .restart_time = sim.duration_or_zero("restart_time", "0s"),
      .engine_origin = sim.where("engine"),
      .steps_origin = sim.where("steps"),
      .notes = std::move(notes)};
  finish_reading(document, reader, config.notes);
  config.resolved_scenario = document.resolved();
  return config;
}

SimConfig SimConfig::without_defects() const {
  // Under one in a century.
  constexpr double kHarmlessLossesPerByte = 1e-21;
  SimConfig config = *this;
  config.workload.mend_gpus();
  std::erase_if(config.links, [](const DegradedLink& link) {
    const auto* worst = link.degradation->errors_at(Duration::max(), Duration(1));
    return link.degradation->stall > Duration(0) || worst->losses_per_byte > kHarmlessLossesPerByte;
  });
  return config;
}

}  // namespace ringfault::sim
