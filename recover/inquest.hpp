#pragma once

#include <functional>
#include <optional>

#include "ringfault/detect/monitor.hpp"
#include "ringfault/recover/ledger.hpp"
#include "ringfault/train/state/checkpoints.hpp"

namespace ringfault {

// The machines as they are, without the checks.
struct BareDevices {
  TapChain taps;
  std::function<void()> after_step = [] {};
};

struct Retest {
  // It ends with the first that goes wrong.
  std::int64_t tries = 0;
  bool repeats = false;
};

struct WalkBack {
  enum class End : std::uint8_t { clean_intervals, start, retention };

  // The oldest checkpoint that was replayed from, and why no older one was.
  Step reached = 0;
  End end = End::start;
  std::int64_t steps_replayed = 0;
  std::optional<Step> first_corrupted;
  // Whose own gradients differed in that step; none if something later in it did, or the ledger
  // no longer has them by rank.
  std::vector<Rank> ranks;
  // That a fault which fires as often as this one was seen to would leave the clean steps alone.
  double risk = 0;
};

// Finds out after blame what went wrong, by running steps again. It takes the trainer over while it
// lives, and leaves that on the healthy nodes, in no particular state.
class Inquest {
 public:
  // `healthy` has the trainer's ranks, and none of the blamed nodes.
  Inquest(Trainer& trainer, Checkpoints& checkpoints, const BareDevices& devices,
          Placement healthy);
  Inquest(const Inquest&) = delete;
  Inquest& operator=(const Inquest&) = delete;
  ~Inquest();

  // Whether each blamed rank goes wrong on the healthy nodes too: in the steps since `last_clean`,
  // or in `tries` more runs of the alarm's step. It leaves the trainer on the suspects.
  bool follows_the_ranks(const Alarm& alarm, const CheckPlan& check, Step last_clean,
                         std::int64_t tries);

  // Has the suspects run that step up to `most` times from a checkpoint, against the healthy nodes.
  // Nothing if even their replicas come apart.
  std::optional<Retest> retest(Step step, std::int64_t most);

  // Replays the intervals before the alarm, newest first. It goes at least back to `last_clean`.
  WalkBack walk_back(const Ledger& ledger, Step alarm, Step last_clean);

 private:
  void run(Step step);
  void strike_off(const std::vector<Rank>& blamed_here, const Alarm& alarm,
                  std::vector<Rank>& unexplained) const;
  // The ledger's row as one number, and then each rank's state.
  std::vector<std::uint64_t> outcome_of(Step step);
  // The first step that differs from the ledger, or the last if only the state after it does.
  std::optional<Step> replay(const Ledger& ledger, Step start, Step end,
                             std::optional<std::uint64_t> end_state, WalkBack& walk);

  Trainer& trainer_;
  Checkpoints& checkpoints_;
  const BareDevices& devices_;
  Placement suspect_, healthy_;
  Ledger replayed_;
  TapChain usual_taps_;
};

// That no step of `clean` fires, if `fired` of `seen` others did and any rate was as likely before.
double chance_of_silence(std::int64_t fired, std::int64_t seen, std::int64_t clean);

}  // namespace ringfault
