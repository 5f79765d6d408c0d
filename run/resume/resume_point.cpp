#include "ringfault/run/resume/resume_point.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/run/resume/suspects.hpp"
#include "ringfault/train/state/state_file.hpp"

namespace ringfault {
namespace {

// A new check vouches for no more than the most doubtful of the old.
void carry_checks_over(const std::vector<CheckConfig>& checks, RunState& state) {
  const std::vector<Step> old_clean = std::exchange(state.recovery.last_clean, {});
  const std::vector<History::Rows> old_histories = std::exchange(state.histories, {});
  const Step oldest = old_clean.empty() ? state.step : std::ranges::min(old_clean);
  for (const CheckConfig& check : checks) {
    const auto old = std::ranges::find(state.checks, check.name) - state.checks.begin();
    const bool known = old < std::ssize(state.checks);
    state.recovery.last_clean.push_back(known ? old_clean.at(old) : oldest);
    state.histories.push_back(known ? old_histories.at(old) : History::Rows());
  }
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

class Search {
 public:
  Search(const RunConfig& config, const RunOptions& options, Trainer& trainer)
      : config_(config), options_(options), start_(checkpoint_fingerprint(trainer)) {}

  void require_in_run(Step step, const std::string& name) const {
    if (step > config_.training.last_step)
      throw InputError(
          fmt::format("{}: is past the run's last step, {}", name, config_.training.last_step));
  }

  RunState read(const std::string& bytes, const std::string& name) const {
    RunState state = RunState::decode(bytes, name);
    require_in_run(state.step, name);
    state.identity.require_fits(config_, name);
    if (state.initial_state != start_)
      throw InputError(name + ": belongs to another run: model.weights has other contents");
    if (state.step > 0 &&
        state.learning_rate != config_.training.optimizer.schedule.learning_rate(state.step))
      throw InputError(
          name + ": belongs to another run: train.steps has changed, and the schedule with it");
    const auto is_pending = [&](const CheckConfig& check) {
      return state.pending && check.name == state.pending->check;
    };
    if (state.pending &&
        (!config_.recovery.enabled || std::ranges::none_of(config_.checks, is_pending)))
      throw InputError(
          fmt::format("{}: holds an unanswered alarm, which needs recovery and the check {}", name,
                      state.pending->check));
    return state;
  }

  void go_on_from(RunState state, ResumePoint& point) const {
    point.step = state.step;
    if (config_.faults.empty() && !state.faults.triggers.empty()) {
      point.notes.emplace_back(
          "the faults of the earlier part of the run are gone, and are not listed");
      state.faults = {};
      state.past_unknown = true;
    }
    carry_checks_over(config_.checks, state);
    Placement placement = placement_after(state.recoveries);
    settle_awaited(placement, point, state);
    const Machines machines(config_.training.cluster, options_);
    if (state.pending && machines.have_left(state.pending_suspects)) {
      point.new_nodes = state.pending->nodes;
      state.suspects.insert(state.suspects.end(), state.pending_suspects.begin(),
                            state.pending_suspects.end());
    }
    // A spare on the same machine as the node that it replaced is no return of that node.
    std::erase_if(state.suspects, [&](const SuspectMachine& suspect) {
      return options_.trust_nodes || (point.new_nodes.empty() && machines.is_shared(suspect.name));
    });
    machines.refuse(state.suspects, placement);
    point.state = std::move(state);
  }

 private:
  Placement placement_after(const std::vector<Rollback>& recoveries) const {
    Placement placement(config_.training.cluster);
    for (const Rollback& rollback : recoveries) {
      const auto spares = std::ranges::count_if(rollback.spares, [&](Node spare) {
        return std::ranges::count(rollback.nodes, spare) == 0;
      });
      if (spares > placement.spares_left())
        throw InputError(config_.training.checkpoints.origin +
                         ": the run has used more spares than cluster.spare_nodes now gives");
      rollback.apply_to(placement);
    }
    return placement;
  }

  const RunConfig& config_;
  const RunOptions& options_;
  std::uint64_t start_;
};

}  // namespace

ResumePoint ResumePoint::find(const RunConfig& config, const RunOptions& options, Trainer& trainer,
                              Checkpoints& checkpoints) {
  const Search search(config, options, trainer);
  ResumePoint point;
  if (const std::string interim = checkpoints.interim(trainer.transport()); !interim.empty()) {
    search.go_on_from(search.read(interim, config.training.checkpoints.interim_path()), point);
    point.is_interim = true;
    return point;
  }
  const std::set<Step> steps = checkpoints.steps();
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const auto label = checkpoints.verify(trainer, *step);
    if (!label) continue;
    const std::string name = config.training.checkpoints.path_of(*step);
    if (label->run_state.empty()) {
      search.require_in_run(point.step = *step, name);
      if (*step > 0)
        point.notes.push_back(name +
                              ": has no run state, so only training goes on from it, and it is "
                              "taken to be this scenario's");
      break;
    }
    RunState state = search.read(label->run_state, name);
    if (state.replicas_agree) {
      search.go_on_from(std::move(state), point);
      break;
    }
    point.notes = {
        fmt::format("the replicas differed from checkpoint {} on, which means corruption, so the "
                    "run goes on from before that",
                    *step)};
  }
  return point;
}

}  // namespace ringfault
