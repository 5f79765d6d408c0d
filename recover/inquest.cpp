#include "ringfault/recover/inquest.hpp"

#include <algorithm>

#include "ringfault/detect/copies.hpp"
#include "ringfault/train/state/state_file.hpp"

namespace ringfault {
namespace {

constexpr Step kCleanIntervals = 3;

}  // namespace

Inquest::Inquest(Trainer& trainer, Checkpoints& checkpoints, const BareDevices& devices,
                 Placement healthy)
    : trainer_(trainer),
      checkpoints_(checkpoints),
      devices_(devices),
      suspect_(trainer.placement()),
      healthy_(std::move(healthy)),
      usual_taps_(std::exchange(trainer.taps(), devices.taps)) {
  trainer_.taps().attach(replayed_);
  trainer_.move_to(healthy_);
}

Inquest::~Inquest() {
  std::swap(trainer_.taps(), usual_taps_);
}

void Inquest::run(Step step) {
  replayed_.start_after(step - 1);
  trainer_.run_step(step);
  devices_.after_step();
}

// Any state will do as a test, so the steps since the checkpoint are left out.
std::vector<std::uint64_t> Inquest::outcome_of(Step step) {
  checkpoints_.load(trainer_, step);
  run(step);
  std::vector<std::uint64_t> states = trainer_.state_fingerprints();
  states.insert(states.begin(), replayed_.row(step).own + replayed_.row(step).reduced);
  return states;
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
  const TapChain bare = trainer_.taps();
  const std::vector<CheckPlan> checks{check};
  Monitor monitor(checks, trainer_, Flow::go_on);
  trainer_.taps().attach(monitor);
  std::vector<Rank> unexplained = alarm.finding.blame.ranks;
  const auto stays_sound_from = [&](Step first) {
    bool quiet = true;
    for (Step step = first; step <= alarm.step && !unexplained.empty(); ++step) {
      run(step);
      quiet = quiet && monitor.alarms().empty();
      for (const Alarm& here : monitor.alarms())
        strike_off(here.finding.blame.ranks, alarm, unexplained);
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

std::optional<Retest> Inquest::retest(Step step, std::int64_t most) {
  const std::vector<std::uint64_t> right = outcome_of(step);
  if (!std::equal(right.begin() + 2, right.end(), right.begin() + 1)) return std::nullopt;
  trainer_.move_to(suspect_);
  Retest retest;
  while (retest.tries < most && !retest.repeats) {
    ++retest.tries;
    try {
      retest.repeats = outcome_of(step) != right;
    } catch (const DamagedInDevice&) {
      retest.repeats = true;
    }
  }
  trainer_.move_to(healthy_);
  return retest;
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

// An interval that starts from a corrupted checkpoint still replays as it ran, unless the fault
// fired in it too. So one clean interval proves little.
WalkBack Inquest::walk_back(const Ledger& ledger, Step alarm, Step last_clean) {
  const Step enough = kCleanIntervals * trainer_.plan().checkpoints.every;
  WalkBack walk{.reached = alarm};
  std::optional<std::uint64_t> end_state;
  // Since the first corrupted step so far: the steps that could be judged, and those that differed.
  std::int64_t seen = 0, fired = 0;
  // The steps before it, and those of them that lie in whole intervals.
  Step clean = 0, clean_in_whole = 0;
  while (walk.reached > 0 && (clean_in_whole < enough || walk.reached > last_clean)) {
    const Step end = walk.reached;
    if (!ledger.has(checkpoints_.newest_at_or_before(end - 1) + 1)) break;
    const Step start = checkpoints_.load(trainer_, end - 1);
    if (!ledger.has(start + 1)) break;
    const std::uint64_t start_state = checkpoint_fingerprint(trainer_);
    if (const auto corrupted = replay(ledger, start, end, end_state, walk)) {
      seen += clean + (walk.first_corrupted ? 1 : 0);
      fired += walk.first_corrupted ? 1 : 0;
      walk.first_corrupted = corrupted;
      clean = *corrupted - 1 - start;
      clean_in_whole = 0;
    } else {
      clean += end - start;
      clean_in_whole += end_state ? end - start : 0;
    }
    end_state = start_state;
    walk.reached = start;
  }
  if (walk.reached == 0) return walk;
  walk.end = clean_in_whole >= enough && walk.reached <= last_clean ? WalkBack::End::clean_intervals
                                                                    : WalkBack::End::retention;
  walk.risk = chance_of_silence(fired, seen, clean);
  return walk;
}

// The mean of (1 - p)^clean, where p has the beta distribution that those counts give.
double chance_of_silence(std::int64_t fired, std::int64_t seen, std::int64_t clean) {
  double chance = 1;
  for (std::int64_t i = 0; i < clean; ++i)
    chance *= static_cast<double>(seen - fired + 1 + i) / static_cast<double>(seen + 2 + i);
  return chance;
}

}  // namespace ringfault
