#include "ringfault/run/damage/damage.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "ringfault/core/fingerprint.hpp"

namespace ringfault {
namespace {

struct ReplicaState {
  Summary weights;
  std::uint64_t optimizer_fingerprint = 0;
};

ReplicaState state_of(Replica& replica, Rank /*rank*/) {
  return {replica.summarize(replica.weights()), replica.optimizer_fingerprint()};
}

}  // namespace

const std::vector<std::string>& damage_names() {
  static const std::vector<std::string> names{"none", "benign", "harmful", "fatal"};
  return names;
}

const std::string& name_of(Damage damage) {
  return damage_names()[static_cast<std::size_t>(damage)];
}

FinalState FinalState::of(Trainer& trainer) {
  std::vector<ReplicaState> replicas;
  trainer.gather(replicas, state_of);
  FinalState state;
  // Equal weights have equal losses, so only the first replica of each kind is evaluated.
  std::map<std::uint64_t, Rank> first_with;
  for (Rank rank = 0; rank < std::ssize(replicas); ++rank) {
    const ReplicaState& replica = replicas[rank];
    first_with.emplace(replica.weights.fingerprint, rank);
    state.fingerprint += fingerprint::word_term(replica.weights.fingerprint, rank);
    state.optimizer_fingerprint += fingerprint::word_term(replica.optimizer_fingerprint, rank);
    state.finite = state.finite && replica.weights.nonfinite() == 0;
  }
  state.replicas_agree = first_with.size() == 1;
  std::vector<double> losses;
  trainer.gather(losses, [&](Replica& replica, Rank rank) {
    const bool first = first_with.at(replicas[rank].weights.fingerprint) == rank;
    return first ? trainer.held_out_loss(replica) : 0.0;
  });
  for (const double loss : losses) {
    if (std::isnan(loss) || loss > state.held_out_loss) state.held_out_loss = loss;
  }
  state.finite = state.finite && std::isfinite(state.held_out_loss);
  return state;
}

Damage judge_damage(const FinalState& run, const FinalState& fault_free, double tolerance) {
  if (!run.finite) return Damage::fatal;
  if (run.fingerprint == fault_free.fingerprint) return Damage::none;
  return run.held_out_loss > fault_free.held_out_loss * (1 + tolerance) ? Damage::harmful
                                                                        : Damage::benign;
}

}  // namespace ringfault
