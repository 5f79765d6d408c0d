#include "ringfault/recover/rerunner.hpp"

#include <algorithm>

#include "ringfault/detect/copies.hpp"
#include "ringfault/train/state/state_file.hpp"

namespace ringfault {

Rerunner::Rerunner(Trainer& trainer, Checkpoints& checkpoints, const BareDevices& devices,
                   Placement healthy)
    : trainer_(trainer),
      checkpoints_(checkpoints),
      devices_(devices),
      suspect_(trainer.placement()),
      healthy_(std::move(healthy)),
      usual_taps_(std::exchange(trainer.taps(), devices.taps)) {
  trainer_.taps().attach(replayed_);
}

Rerunner::~Rerunner() {
  std::swap(trainer_.taps(), usual_taps_);
}

void Rerunner::run(Step step) {
  replayed_.start_after(step - 1);
  trainer_.run_step(step);
  devices_.after_step();
}

Rerunner::Outcome Rerunner::read_outcome(Step step) {
  const std::span<const std::uint64_t> gradients = replayed_.by_rank(step);
  return {{gradients.begin(), gradients.end()},
          trainer_.state_fingerprints(),
          replayed_.row(step).reduced};
}

// Any state will do as a test, so the steps since the checkpoint are left out.
Rerunner::Outcome Rerunner::outcome_of(Step step) {
  checkpoints_.load(trainer_, step);
  run(step);
  return read_outcome(step);
}

std::vector<Rank> Rerunner::Outcome::differences(const Outcome& other) const {
  // One wrong gradient reaches every rank's state, so the gradients say more where they differ.
  const auto part = gradients != other.gradients ? &Outcome::gradients : &Outcome::states;
  const bool only_reduced = this->*part == other.*part && reduced != other.reduced;
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < std::ssize(this->*part); ++rank) {
    if (only_reduced || (this->*part)[rank] != (other.*part)[rank]) ranks.push_back(rank);
  }
  return ranks;
}

void Rerunner::compare_healthy_runs(const Outcome& one, const Outcome& other) {
  const std::vector<Rank> ranks = one.differences(other);
  healthy_nodes_erred_ = healthy_nodes_erred_ || !ranks.empty();
  erring_ranks_.insert(ranks.begin(), ranks.end());
}

bool Rerunner::healthy_nodes_erred_in(const std::vector<Rank>& ranks) const {
  return std::ranges::any_of(ranks, [&](Rank rank) { return erring_ranks_.contains(rank); });
}

bool Rerunner::most_nodes_erred() const {
  const std::vector<Node> nodes = healthy_.nodes_of({erring_ranks_.begin(), erring_ranks_.end()});
  return nodes.size() >= 2 && 2 * (std::ssize(nodes) + 1) > healthy_.nodes();
}

// A rank that has doubled up on another bad GPU is blamed with that GPU's own, which proves
// nothing.
void Rerunner::drop_explained(const std::vector<Rank>& blamed_here, const Alarm& alarm,
                              std::vector<Rank>& unexplained) const {
  for (const Rank rank : blamed_here) {
    const auto is_its_bad_host = [&](Rank other) {
      return healthy_.gpus()[other] == healthy_.gpus()[rank] &&
             std::ranges::count(alarm.finding.blame.ranks, other) == 0;
    };
    if (std::ranges::none_of(blamed_here, is_its_bad_host)) std::erase(unexplained, rank);
  }
}

bool Rerunner::follows_the_ranks(const Alarm& alarm, const CheckConfig& check, Step last_clean,
                                 std::int64_t tries) {
  trainer_.move_to(healthy_);
  const TapChain bare = trainer_.taps();
  const std::vector<CheckConfig> checks{check};
  Monitor monitor(checks, trainer_, Flow::go_on, alarm.step);
  trainer_.taps().attach(monitor);
  std::vector<Rank> unexplained = alarm.finding.blame.ranks;
  const auto stays_sound_from = [&](Step first) {
    bool quiet = true;
    for (Step step = first; step <= alarm.step && !unexplained.empty(); ++step) {
      run(step);
      quiet = quiet && monitor.alarms().empty();
      for (const Alarm& here : monitor.alarms()) {
        drop_explained(here.finding.blame.ranks, alarm, unexplained);
        healthy_nodes_erred_ =
            healthy_nodes_erred_ ||
            (!here.nodes.empty() && have_one_symptom(here.finding, alarm.finding));
      }
    }
    const Vote vote = vote_on_state(trainer_);
    drop_explained(blame_among_copies(vote).ranks, alarm, unexplained);
    return quiet && vote.unanimous();
  };
  bool sound = stays_sound_from(checkpoints_.load(trainer_, last_clean) + 1);
  // Each try trains on from the last, since a stale value shows only once the right one has moved.
  for (std::int64_t done = 0; done < tries && !unexplained.empty(); ++done) {
    if (!sound) checkpoints_.load(trainer_, alarm.step);
    sound = stays_sound_from(alarm.step);
  }
  trainer_.taps() = bare;
  trainer_.move_to(suspect_);
  return unexplained.empty();
}

std::optional<Rerunner::Outcome> Rerunner::repeated(std::vector<Outcome> outcomes,
                                                    FunctionRef<Outcome()> next) {
  constexpr std::size_t kMostRuns = 10;
  while (outcomes.size() < kMostRuns) {
    Outcome outcome = next();
    if (std::ranges::count(outcomes, outcome) > 0) {
      for (const Outcome& other : outcomes) compare_healthy_runs(outcome, other);
      return outcome;
    }
    outcomes.push_back(std::move(outcome));
  }
  compare_healthy_runs(outcomes.front(), outcomes.back());
  return std::nullopt;
}

std::optional<Rerunner::Outcome> Rerunner::reference_for(Step step) {
  std::optional<Outcome> outcome = repeated({}, [&] { return outcome_of(step); });
  if (outcome &&
      std::ranges::count(outcome->states, outcome->states.front()) < std::ssize(outcome->states))
    return std::nullopt;
  return outcome;
}

std::optional<Retest> Rerunner::retest(Step step, const Placement& with_node, Node node,
                                       TryLimits limits) {
  trainer_.move_to(healthy_);
  const std::optional<Outcome> right = reference_for(step);
  std::optional<Retest> retest;
  if (right) {
    const auto errs = [&](const Outcome& outcome) {
      return std::ranges::any_of(outcome.differences(*right),
                                 [&](Rank rank) { return with_node.node_of(rank) == node; });
    };
    trainer_.move_to(with_node);
    const auto fails_with_node = [&] {
      try {
        return errs(outcome_of(step));
      } catch (const DamagedInDevice&) {
        return true;
      }
    };
    retest = Retest::run(fails_with_node, limits);
    trainer_.move_to(healthy_);
    retest->run_control([&] {
      const Outcome outcome = outcome_of(step);
      compare_healthy_runs(outcome, *right);
      return errs(outcome);
    });
  }
  trainer_.move_to(suspect_);
  return retest;
}

void Rerunner::with_check(Step step, const CheckConfig& check, const std::vector<Rank>& ranks,
                          FunctionRef<void(Retest::Try)> tries) {
  trainer_.move_to(healthy_);
  const TapChain bare = trainer_.taps();
  const std::vector<CheckConfig> checks{check};
  Monitor monitor(checks, trainer_, Flow::go_on, step);
  trainer_.taps().attach(monitor);
  const auto is_among = [](const auto& some, const auto& others) {
    return std::ranges::find_first_of(some, others) != some.end();
  };
  tries([&] {
    checkpoints_.load(trainer_, step - 1);
    run(step);
    const Vote vote = vote_on_state(trainer_);
    if (ranks.empty()) return !monitor.alarms().empty() || !vote.unanimous();
    return is_among(ranks, blame_among_copies(vote).ranks) ||
           std::ranges::any_of(monitor.alarms(), [&](const Alarm& alarm) {
             return is_among(ranks, alarm.finding.blame.ranks) ||
                    is_among(healthy_.nodes_of(ranks), alarm.cleared_nodes);
           });
  });
  trainer_.taps() = bare;
  trainer_.move_to(suspect_);
}

bool Rerunner::matches(const Ledger& ledger, Step step, std::optional<std::uint64_t> state) {
  const Ledger::Row then = ledger.row(step), now = replayed_.row(step);
  return then.own == now.own && (then.reduced == 0 || then.reduced == now.reduced) &&
         (!state || *state == checkpoint_fingerprint(trainer_));
}

std::optional<Step> Rerunner::replay(const Ledger& ledger, Step start, Step end,
                                     std::optional<std::uint64_t> end_state, WalkBack& walk) {
  for (Step step = start + 1; step <= end; ++step) {
    run(step);
    ++walk.steps_replayed;
    const std::optional<std::uint64_t> state = step == end ? end_state : std::nullopt;
    if (matches(ledger, step, state)) continue;
    // The replay itself may have erred, so a difference counts only if two replays agree.
    const auto replay_again = [&] {
      checkpoints_.load(trainer_, start);
      for (Step next = start + 1; next <= step; ++next) run(next);
      return read_outcome(step);
    };
    const bool confirmed = repeated({read_outcome(step)}, replay_again).has_value();
    if (confirmed && matches(ledger, step, state)) continue;
    walk.confirmed = confirmed;
    walk.ranks.clear();
    for (Rank rank = 0; rank < std::ssize(ledger.by_rank(step)); ++rank) {
      if (ledger.by_rank(step)[rank] != replayed_.by_rank(step)[rank]) walk.ranks.push_back(rank);
    }
    return step;
  }
  return std::nullopt;
}

WalkBack Rerunner::walk_back(const Ledger& ledger, Step alarm, Step last_clean,
                             FiringEvidence evidence, double risk_limit) {
  trainer_.move_to(healthy_);
  WalkBack walk = walk_on_healthy_nodes(ledger, alarm, last_clean, evidence, risk_limit);
  trainer_.move_to(suspect_);
  return walk;
}

// An interval that starts from a corrupted checkpoint still replays as it ran, unless the fault
// fired in it too. So one clean interval proves little.
WalkBack Rerunner::walk_on_healthy_nodes(const Ledger& ledger, Step alarm, Step last_clean,
                                         FiringEvidence evidence, double risk_limit) {
  WalkBack walk{.reached = alarm, .end = WalkBack::End::retention, .risk = 1};
  std::optional<std::uint64_t> end_state;
  while (walk.reached > 0) {
    const Step end = walk.reached;
    if (!ledger.has(checkpoints_.newest_at_or_before(end - 1) + 1)) return walk;
    const Step start = checkpoints_.load(trainer_, end - 1);
    if (!ledger.has(start + 1)) return walk;
    const std::uint64_t start_state = checkpoint_fingerprint(trainer_);
    const std::optional<Step> corrupted = replay(ledger, start, end, end_state, walk);
    if (corrupted) {
      // The firing that was the first known one until now. At the outset that is the alarm's.
      const int later = *corrupted < alarm ? 1 : 0;
      evidence.seen += evidence.clean + later;
      evidence.fired += later;
      evidence.clean = *corrupted - 1 - start;
      walk.first_corrupted = corrupted;
    } else {
      evidence.clean += end - start;
    }
    // Damage to the optimizer's state may show only in the checkpoint at an interval's end.
    const bool whole_and_clean = !corrupted && end_state;
    end_state = start_state;
    evidence.unknown = walk.reached = start;
    walk.risk = risk_of_earlier_firing(evidence);
    // Reaching step 0 leaves no risk at all, which is worth as many steps again.
    const bool start_is_near = start <= alarm - start && ledger.has(1);
    if (start > 0 && !start_is_near && whole_and_clean && start <= last_clean &&
        walk.risk <= risk_limit) {
      walk.end = WalkBack::End::clean_intervals;
      return walk;
    }
  }
  walk.end = WalkBack::End::start;
  return walk;
}

}  // namespace ringfault
