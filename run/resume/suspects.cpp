#include "ringfault/run/resume/suspects.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/kernels/selftest/new_node.hpp"

namespace ringfault {
namespace {

// Empty if the hardware that this process drives is sound.
std::string selftest_this_process(const Trainer& trainer) {
  const TrainingConfig& config = trainer.config();
  if (config.backend == BackendKind::automatic || config.backend == BackendKind::cuda) {
    std::string failure = selftest::failure_to_use_gpus(trainer.backend());
    if (!failure.empty()) return failure;
  }
  const Transport& transport = trainer.transport();
  const bool drives_all =
      transport.leads() && transport.hosts(config.cluster.first_gpu_of(config.cluster.gpus() - 1));
  return drives_all ? selftest::failure_of_any_piece(*open_backend(config.backend, config.math))
                    : selftest::failure_of_piece(trainer.backend());
}

}  // namespace

std::size_t Machines::process_of(Gpu gpu) const {
  return names_.size() == 1 ? 0 : gpu.node * cluster_.gpus_per_node + gpu.local_index;
}

std::vector<SuspectMachine> Machines::of(const std::vector<Node>& nodes, Step step) const {
  std::vector<SuspectMachine> machines;
  for (const Node node : nodes) {
    for (int local = 0; local < cluster_.gpus_per_node && !names_.empty(); ++local) {
      const std::size_t process = process_of({node, local});
      machines.push_back(
          {names_.at(process), node, step, node_names_.empty() ? "" : node_names_.at(process)});
    }
  }
  return machines;
}

std::vector<SuspectMachine> Machines::blamed_in(const Rollback& rollback) const {
  std::vector<SuspectMachine> suspects = of(rollback.nodes, rollback.step);
  std::erase_if(suspects, [&](const SuspectMachine& suspect) {
    return is_shared(suspect.name) && std::ranges::count(rollback.spares, suspect.node) == 0;
  });
  return suspects;
}

bool Machines::is_shared(const std::string& name) const {
  return names_.size() == 1 || std::ranges::count(names_, name) > cluster_.gpus_per_node;
}

bool Machines::have_left(const std::vector<SuspectMachine>& suspects) const {
  return !suspects.empty() && std::ranges::none_of(suspects, [&](const SuspectMachine& suspect) {
    return names_.empty() ||
           std::ranges::count(of({suspect.node}, 0), suspect.name, &SuspectMachine::name) > 0;
  });
}

void Machines::refuse(const std::vector<SuspectMachine>& suspects,
                      const Placement& placement) const {
  std::vector<Gpu> in_use = placement.gpus();
  for (const Node spare : placement.spares()) {
    for (int local = 0; local < cluster_.gpus_per_node; ++local) in_use.push_back({spare, local});
  }
  for (const SuspectMachine& suspect : suspects) {
    for (const Gpu gpu : in_use) {
      if (names_.empty() || name_of(gpu) != suspect.name) continue;
      throw RunError(fmt::format(
          "{} was blamed in step {} as node {}, and is in the job again as node {}. Take it out "
          "with `ringfault node`, or pass --trust-nodes if it is sound",
          suspect.name, suspect.step, suspect.node, gpu.node));
    }
  }
}

void selftest_nodes(const std::vector<Node>& nodes, const Trainer& trainer) {
  std::vector<Gpu> gpus;
  for (const Node node : nodes) {
    for (int local = 0; local < trainer.config().cluster.gpus_per_node; ++local)
      gpus.push_back({node, local});
  }
  const bool is_new =
      std::ranges::any_of(gpus, [&](Gpu gpu) { return trainer.transport().hosts(gpu); });
  const std::string own_failure = is_new ? selftest_this_process(trainer) : "";
  for (const Gpu gpu : gpus) {
    std::string failure = own_failure;
    trainer.transport().broadcast_list(failure, gpu);
    if (!failure.empty())
      throw RunError(fmt::format("the new node {} fails its selftest: {}", gpu.node, failure));
  }
}

}  // namespace ringfault
