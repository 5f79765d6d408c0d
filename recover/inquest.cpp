#include "ringfault/recover/inquest.hpp"

#include <algorithm>

#include "ringfault/detect/copies.hpp"
#include "ringfault/train/state/state_file.hpp"

namespace ringfault {

Inquest::Inquest(Trainer& trainer, Checkpoints& checkpoints, const BareDevices& devices,
                 Placement healthy)
    : trainer_(trainer),
      checkpoints_(checkpoints),
      devices_(devices),
      suspect_(trainer.placement()),
      healthy_(std::move(healthy)),
      usual_taps_(std::exchange(trainer.taps(), devices.taps)) {
  trainer_.taps().attach(replayed_);
}

Inquest::~Inquest() {
  std::swap(trainer_.taps(), usual_taps_);
}

void Inquest::run(Step step) {
  replayed_.start_after(step - 1);
  trainer_.run_step(step);
  devices_.after_step();
}

Inquest::Outcome Inquest::read_outcome(Step step) {
  const std::span<const std::uint64_t> gradients = replayed_.by_rank(step);
  return {{gradients.begin(), gradients.end()},
          trainer_.state_fingerprints(),
          replayed_.row(step).reduced};
}

// Any state will do as a test, so the steps since the checkpoint are left out.
Inquest::Outcome Inquest::outcome_of(Step step) {
  checkpoints_.load(trainer_, step);
  run(step);
  return read_outcome(step);
}

void Inquest::compare_healthy_runs(const Outcome& one, const Outcome& other) {
  if (one == other) return;
  healthy_nodes_erred_ = true;
  // One wrong gradient reaches every rank's state, so the gradients say more where they differ.
  const auto part = one.gradients != other.gradients ? &Outcome::gradients : &Outcome::states;
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < std::ssize(one.*part); ++rank) {
    if ((one.*part)[rank] != (other.*part)[rank]) ranks.push_back(rank);
  }
  if (ranks.size() < (one.*part).size()) erring_ranks_.insert(ranks.begin(), ranks.end());
}

bool Inquest::healthy_nodes_erred_in(const std::vector<Rank>& ranks) const {
  return std::ranges::any_of(ranks, [&](Rank rank) { return erring_ranks_.contains(rank); });
}

// A rank that has doubled up on another bad GPU is blamed with that GPU's own, which proves
// nothing.
void Inquest::strike_off(const std::vector<Rank>& blamed_here, const Alarm& alarm,
                         std::vector<Rank>& unexplained) const {
  for (const Rank rank : blamed_here) {
    const auto is_its_bad_host = [&](Rank other) {
      return healthy_.gpus()[other] == healthy_.gpus()[rank] &&
             std::ranges::count(alarm.finding.blame.ranks, other) == 0;
    };
    if (std::ranges::none_of(blamed_here, is_its_bad_host)) std::erase(unexplained, rank);
  }
}

bool Inquest::follows_the_ranks(const Alarm& alarm, const CheckPlan& check, Step last_clean,
                                std::int64_t tries) {
  trainer_.move_to(healthy_);
  const TapChain bare = trainer_.taps();
  const std::vector<CheckPlan> checks{check};
  Monitor monitor(checks, trainer_, Flow::go_on, alarm.step);
  trainer_.taps().attach(monitor);
  std::vector<Rank> unexplained = alarm.finding.blame.ranks;
  const auto stays_sound_from = [&](Step first) {
    bool quiet = true;
    for (Step step = first; step <= alarm.step && !unexplained.empty(); ++step) {
      run(step);
      quiet = quiet && monitor.alarms().empty();
      for (const Alarm& here : monitor.alarms()) {
        strike_off(here.finding.blame.ranks, alarm, unexplained);
        healthy_nodes_erred_ =
            healthy_nodes_erred_ ||
            (!here.nodes.empty() && have_one_symptom(here.finding, alarm.finding));
      }
    }
    const Vote vote = vote_on_state(trainer_);
    strike_off(blame_among_copies(vote).ranks, alarm, unexplained);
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

std::optional<Inquest::Outcome> Inquest::reference_for(Step step) {
  constexpr std::size_t kMostRuns = 6;
  std::vector<Outcome> outcomes;
  while (outcomes.size() < kMostRuns) {
    Outcome outcome = outcome_of(step);
    if (std::ranges::count(outcomes, outcome) == 0) {
      outcomes.push_back(std::move(outcome));
      continue;
    }
    if (!std::equal(outcome.states.begin() + 1, outcome.states.end(), outcome.states.begin()))
      break;
    for (const Outcome& other : outcomes) compare_healthy_runs(outcome, other);
    return outcome;
  }
  return std::nullopt;
}

std::optional<Retest> Inquest::retest(Step step, std::int64_t most, bool until_sound) {
  trainer_.move_to(healthy_);
  const auto right = reference_for(step);
  trainer_.move_to(suspect_);
  if (!right) return std::nullopt;
  Retest retest;
  while (retest.runs < most && retest.failures < Retest::kEnoughFailures &&
         !(until_sound && retest.failures < retest.runs)) {
    ++retest.runs;
    if (!retest.repeats) ++retest.tries;
    try {
      retest.failures += outcome_of(step) != *right ? 1 : 0;
    } catch (const DamagedInDevice&) {
      ++retest.failures;
    }
    retest.repeats = retest.failures > 0;
  }
  if (until_sound || !retest.repeats || retest.is_proof()) return retest;
  // A race would show as often on the healthy nodes, so they get time to fail eight times.
  trainer_.move_to(healthy_);
  for (std::int64_t left = 8 * retest.runs / retest.failures; left > 0 && !healthy_nodes_erred_;
       --left)
    compare_healthy_runs(outcome_of(step), *right);
  trainer_.move_to(suspect_);
  return retest;
}

std::int64_t Inquest::count_alarms(Step step, const CheckPlan& check, std::int64_t most,
                                   std::int64_t enough) {
  trainer_.move_to(healthy_);
  const TapChain bare = trainer_.taps();
  const std::vector<CheckPlan> checks{check};
  Monitor monitor(checks, trainer_, Flow::go_on, step);
  trainer_.taps().attach(monitor);
  std::int64_t alarms = 0;
  for (std::int64_t done = 0; done < most && alarms < enough; ++done) {
    checkpoints_.load(trainer_, step - 1);
    run(step);
    alarms += monitor.alarms().empty() && vote_on_state(trainer_).unanimous() ? 0 : 1;
  }
  trainer_.taps() = bare;
  trainer_.move_to(suspect_);
  return alarms;
}

bool Inquest::replay_again(Step start, Step step) {
  const Outcome first = read_outcome(step);
  checkpoints_.load(trainer_, start);
  for (Step next = start + 1; next <= step; ++next) run(next);
  const Outcome second = read_outcome(step);
  compare_healthy_runs(first, second);
  return first == second;
}

std::optional<Step> Inquest::replay(const Ledger& ledger, Step start, Step end,
                                    std::optional<std::uint64_t> end_state, WalkBack& walk) {
  for (Step step = start + 1; step <= end; ++step) {
    run(step);
    ++walk.steps_replayed;
    const Ledger::Row then = ledger.row(step), now = replayed_.row(step);
    const bool differs =
        then.own != now.own || (then.reduced != 0 && then.reduced != now.reduced) ||
        (step == end && end_state && *end_state != checkpoint_fingerprint(trainer_));
    if (!differs) continue;
    walk.ranks.clear();
    for (Rank rank = 0; rank < std::ssize(ledger.by_rank(step)); ++rank) {
      if (ledger.by_rank(step)[rank] != replayed_.by_rank(step)[rank]) walk.ranks.push_back(rank);
    }
    return step;
  }
  return std::nullopt;
}

WalkBack Inquest::walk_back(const Ledger& ledger, Step alarm, Step last_clean,
                            FiringEvidence evidence, double risk_limit) {
  trainer_.move_to(healthy_);
  WalkBack walk = walk_on_healthy_nodes(ledger, alarm, last_clean, evidence, risk_limit);
  trainer_.move_to(suspect_);
  return walk;
}

// An interval that starts from a corrupted checkpoint still replays as it ran, unless the fault
// fired in it too. So one clean interval proves little.
WalkBack Inquest::walk_on_healthy_nodes(const Ledger& ledger, Step alarm, Step last_clean,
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
      walk.confirmed = replay_again(start, *corrupted);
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
