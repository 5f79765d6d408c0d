#include "ringfault/campaign/resume/resume_point.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/kernels/selftest/selftest.hpp"

namespace ringfault {
namespace {

const std::string& machine_of(Gpu gpu, ClusterShape cluster,
                              const std::vector<std::string>& machines) {
  return machines.at(machines.size() == 1 ? 0 : gpu.node * cluster.gpus_per_node + gpu.local_index);
}

// By several nodes, as in a job that only plays a cluster.
bool is_shared(const std::string& name, ClusterShape cluster,
               const std::vector<std::string>& machines) {
  return machines.size() == 1 || std::ranges::count(machines, name) > cluster.gpus_per_node;
}

void suit_state_to(const RunPlan& plan, ResumePoint& point, RunState& state) {
  const TrainingPlan& training = plan.training;
  const std::string name = training.checkpoints.path_of(point.step);
  state.identity.require_fits(plan, name);
  if (point.step > 0 &&
      state.learning_rate != training.optimizer.schedule.learning_rate(point.step))
    throw InputError(name +
                     ": is of another run: train.steps has changed, and the schedule with it");
  if (plan.faults.empty() && !state.faults.triggers.empty()) {
    point.notes.emplace_back(
        "the faults of the earlier part of the run are gone, and are not listed");
    state.faults = {};
    state.past_unknown = true;
  }
  std::vector<std::string> checks;
  checks.reserve(plan.checks.size());
  for (const CheckPlan& check : plan.checks) checks.push_back(check.name);
  if (checks == state.checks) return;
  point.notes.emplace_back("the checks are others than before, and start without a history");
  state.histories.assign(checks.size(), {});
  state.recovery.last_clean.assign(checks.size(), point.step);
}

// Spares that the scenario has gained are used first.
void settle_awaited(Placement& placement, ResumePoint& point, RunState& state) {
  if (!state.awaited) return;
  Rollback& rollback = state.recoveries.emplace_back(*state.awaited);
  state.awaited.reset();
  if (placement.spares_left() < std::ssize(rollback.nodes)) {
    point.new_nodes = rollback.nodes;
    return;
  }
  for (std::size_t i = 0; i < rollback.nodes.size(); ++i)
    rollback.spares[i] = placement.replace(rollback.nodes[i]);
}

Placement placement_after(const std::vector<Rollback>& recoveries, const TrainingPlan& plan) {
  Placement placement(plan.cluster);
  for (const Rollback& rollback : recoveries) {
    const auto spares = std::ranges::count_if(rollback.spares, [&](Node spare) {
      return std::ranges::count(rollback.nodes, spare) == 0;
    });
    if (spares > placement.spares_left())
      throw InputError(plan.checkpoints.origin +
                       ": the run has used more spares than cluster.spare_nodes now gives");
    rollback.apply_to(placement);
  }
  return placement;
}

void refuse_suspects(const RunPlan& plan, const RunOptions& options, const Placement& placement,
                     const ResumePoint& point, RunState& state) {
  const ClusterShape cluster = plan.training.cluster;
  // A spare on the same machine as the node that it replaced is no return of that node.
  std::erase_if(state.suspects, [&](const SuspectMachine& suspect) {
    return options.trust_nodes ||
           (point.new_nodes.empty() && is_shared(suspect.name, cluster, options.machines));
  });
  std::vector<Gpu> in_use = placement.gpus();
  for (int i = 0; i < placement.spares_left() * cluster.gpus_per_node; ++i)
    in_use.push_back(cluster.first_gpu_of(cluster.gpus() - 1 - i));
  for (const SuspectMachine& suspect : state.suspects) {
    for (const Gpu gpu : in_use) {
      if (machine_of(gpu, cluster, options.machines) != suspect.name) continue;
      throw RunError(fmt::format(
          "{} was blamed in step {} as node {}, and is in the job again as node {}. Take it out "
          "with `ringfault node`, or pass --trust-nodes if it is sound",
          suspect.name, suspect.step, suspect.node, gpu.node));
    }
  }
}

}  // namespace

ResumePoint ResumePoint::find(const RunPlan& plan, const RunOptions& options,
                              const Trainer& trainer, Checkpoints& checkpoints) {
  ResumePoint point;
  const std::set<Step> steps = checkpoints.steps();
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const auto label = checkpoints.verify(trainer, *step);
    if (!label) continue;
    const std::string name = plan.training.checkpoints.path_of(*step);
    if (*step > plan.training.last_step)
      throw InputError(
          fmt::format("{}: is past the run's last step, {}", name, plan.training.last_step));
    point.step = *step;
    if (label->run_state.empty()) {
      if (*step > 0)
        point.notes.push_back(name +
                              ": has no run state, so only training goes on from it, and it is "
                              "taken to be this scenario's");
      return point;
    }
    RunState state = RunState::decode(label->run_state, name);
    suit_state_to(plan, point, state);
    if (!state.replicas_agree) {
      point = {};
      continue;
    }
    Placement placement = placement_after(state.recoveries, plan.training);
    settle_awaited(placement, point, state);
    if (!options.machines.empty()) refuse_suspects(plan, options, placement, point, state);
    point.state = std::move(state);
    break;
  }
  return point;
}

std::vector<SuspectMachine> machines_blamed_in(const Rollback& rollback, ClusterShape cluster,
                                               const std::vector<std::string>& machines) {
  std::vector<SuspectMachine> suspects;
  for (std::size_t i = 0; i < rollback.nodes.size() && !machines.empty(); ++i) {
    const Node node = rollback.nodes[i];
    const bool awaited = i < rollback.spares.size() && rollback.spares[i] == node;
    for (int local = 0; local < cluster.gpus_per_node; ++local) {
      const std::string& name = machine_of({node, local}, cluster, machines);
      if (awaited || !is_shared(name, cluster, machines))
        suspects.push_back({name, node, rollback.step});
    }
  }
  return suspects;
}

void selftest_nodes(const std::vector<Node>& nodes, const Trainer& trainer) {
  std::vector<Gpu> gpus;
  for (const Node node : nodes) {
    for (int local = 0; local < trainer.plan().cluster.gpus_per_node; ++local)
      gpus.push_back({node, local});
  }
  std::string failed;
  if (std::ranges::any_of(gpus, [&](Gpu gpu) { return trainer.transport().hosts(gpu); })) {
    for (const selftest::OperationResult& result :
         selftest::Reference().compare(trainer.backend())) {
      if (!result.failures.empty()) failed = result.operation;
    }
  }
  for (const Gpu gpu : gpus) {
    std::string operation = failed;
    trainer.transport().broadcast_list(operation, gpu);
    if (!operation.empty())
      throw RunError(fmt::format("the new node {} fails its selftest, in {}", gpu.node, operation));
  }
}

}  // namespace ringfault
