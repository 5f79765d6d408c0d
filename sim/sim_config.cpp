#include "ringfault/sim/sim_config.hpp"

#include "ringfault/sim/timed_intervals.hpp"

namespace ringfault::sim {
namespace {

// The default sample would win over the budget when the resolved scenario runs again.
void leave_sample_to_the_budget(std::string& resolved) {
  const std::size_t key = resolved.find("\nsample = ", resolved.find("[checks.matmul]"));
  if (key != std::string::npos) resolved.erase(key, resolved.find('\n', key + 1) - key);
}

}  // namespace

SimConfig SimConfig::read(Document& document, Reader reader, const Topology::Fit& fit) {
  const TimedIntervals timed(document);
  const Table root = document.root();
  const Table sim = root.table("sim");
  const auto seed = static_cast<std::uint64_t>(root.integer("seed", 1, {}));
  const auto preset =
      Workload::is_described(root) ? std::optional(GpuPreset::read(root)) : std::nullopt;
  if (!preset) root.forbid("gpu", "changes a preset, so it needs cluster.gpu");
  const GpuPreset* gpu = preset ? &*preset : nullptr;
  std::vector<std::string> notes;
  Topology topology(root, seed, gpu, fit);
  Workload workload(root, topology.cluster().ranks(), gpu, seed, notes);
  std::vector<Transfer> transfers = transfers_of(topology, workload, Workload::has_groups(root));
  const CleanStep clean = CleanStep::settle(root, topology, transfers, workload, notes);
  timed.write_steps(document, clean.time);
  if (workload.compute_time() == Duration(0) && workload.stragglers().exist())
    sim.fail("compute_time", "must be above 0 for jitter or a slow GPU to have any effect");
  std::vector<DegradedLink> links = read_links(
      root, topology, [&] { return peers_of(topology, transfers); }, workload.busy(), seed, notes);
  CheckCosts costs =
      read_check_costs(root, {topology, workload, gpu, clean.time}, reader == Reader::plan, notes);
  if (clean.time == Duration(0)) {
    sim.fail("compute_time", "must be above 0 for one rank, which has no all-reduce");
  }
  if (root.has("faults"))
    notes.emplace_back(
        "[[faults]] is for `ringfault run`, and is not simulated; use [[links]] or [[slow_gpus]]");
  SimConfig config{
      .seed = seed,
      .topology = std::move(topology),
      .workload = std::move(workload),
      .gpu = preset,
      .transfers = std::move(transfers),
      .clean = clean,
      .links = std::move(links),
      .checks = std::move(costs.checks),
      .ledger = std::move(costs.ledger),
      .pipelined = sim.boolean("pipelined", false),
      .engine = static_cast<Engine>(sim.choice("engine", "auto", {"auto", "simgrid", "fast"})),
      .steps = sim.integer("steps", 100, {1, 1'000'000'000'000}),
      .time_limit = sim.duration("time_limit", "1h"),
      // One step of a model can have thousands of collectives.
      .fewest_samples = preset ? 1 : 4,
      .record_every = sim.duration("record_every", "10s"),
      .fault_probability = sim.number("fault_probability", 0.1, {1e-12, 1}),
      .checkpoint_every = root.table("train").integer("checkpoint_every", 20, {1}),
      .restart_time = sim.duration_or_zero("restart_time", "0s"),
      .engine_origin = sim.where("engine"),
      .steps_origin = sim.where("steps"),
      .notes = std::move(notes)};
  finish_reading(document, reader, config.notes);
  config.resolved_scenario = document.resolved();
  if (costs.is_budgeted) leave_sample_to_the_budget(config.resolved_scenario);
  return config;
}

SimConfig SimConfig::without_defects() const {
  // Under one in a century.
  constexpr double kHarmlessLossesPerByte = 1e-21;
  SimConfig config = *this;
  config.workload.mend_gpus();
  std::erase_if(config.links, [](const DegradedLink& link) {
    const auto* worst = link.degradation->errors_at(Duration::max(), Duration(1));
    return link.stops() || link.degradation->bytes_per_second > 0 ||
           worst->losses_per_byte > kHarmlessLossesPerByte;
  });
  return config;
}

}  // namespace ringfault::sim
