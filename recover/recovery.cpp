#include "ringfault/recover/recovery.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

// Corrects the earlier alarms whose blame the last one has shown to be wrong.
void withdraw_blame(std::span<Alarm> alarms, const std::vector<Withdrawal>& withdrawn) {
  const Alarm& last = alarms.back();
  for (Alarm& earlier : alarms.first(alarms.size() - 1)) {
    const std::size_t cleared = earlier.cleared_nodes.size();
    for (const Withdrawal& withdrawal : withdrawn) {
      if (withdrawal.step == earlier.step && std::erase(earlier.nodes, withdrawal.node) > 0)
        earlier.cleared_nodes.push_back(withdrawal.node);
    }
    if (earlier.cleared_nodes.size() == cleared || !earlier.nodes.empty()) continue;
    earlier.finding.blame = {
        {},
        fmt::format("the same fault showed on {} in step {}, which points to {}",
                    numbered("node", last.cleared_nodes), last.step,
                    last.nodes.empty() ? "the software" : numbered("node", last.nodes)),
        last.nodes.empty()};
  }
}

std::string why_out_of_retries(bool in_software, const SoftwareRetries& retries,
                               std::int64_t most) {
  if (in_software && retries.without_progress > SoftwareRetries::kMostWithoutProgress) {
    return fmt::format(
        "a fault in the software has kept the job from getting past step {} in {} tries",
        retries.furthest, SoftwareRetries::kMostWithoutProgress);
  }
  return fmt::format(
      "an alarm blames nobody, and the {} that recovery.max_retries allows are used up",
      counted(most, "retry", "retries"));
}

}  // namespace

void Rollback::apply_to(Placement& placement) const {
  for (const Withdrawal& withdrawal : given_back) placement.give_back(withdrawal.node);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (i >= spares.size()) {
      placement.remove(nodes[i]);
    } else if (spares[i] != nodes[i]) {
      placement.replace(nodes[i]);
    }
  }
}

void Recovery::attach_ledger() {
  // NCCL's own all-reduce need not repeat its bits on other nodes.
  if (config_.window == RecoveryConfig::Window::ledger && trainer_.transport().exact())
    trainer_.taps().attach(ledger_);
}

void Recovery::prune(Step also_needed) {
  std::vector<Step> needed = window_.last_clean();
  needed.push_back(also_needed);
  checkpoints_.prune(needed);
  const auto oldest = checkpoints_.steps().upper_bound(0);
  const CheckpointConfig& config = trainer_.config().checkpoints;
  // Until the first is dropped, the walk back can reach step 0.
  if (std::ssize(checkpoints_.steps()) <= config.keep || *oldest <= config.every) return;
  if (std::ranges::min(needed) >= *oldest) ledger_.forget_through(*oldest);
}

bool Recovery::can_go_on_without(std::int64_t nodes, const Placement& placement) const {
  return nodes <= placement.spares_left() || (config_.no_spare == RecoveryConfig::NoSpare::shrink &&
                                              nodes < placement.nodes() + placement.spares_left());
}

// The diagnosis may blame one node where the check blamed none.
bool Recovery::may_stop(const Alarm& alarm) const {
  return !can_go_on_without(std::max<std::int64_t>(1, std::ssize(alarm.nodes)),
                            trainer_.placement()) ||
         !has_retries() || !software_retries_.has_room(config_.max_retries);
}

bool Recovery::disputes_one_step(const Alarm& alarm) const {
  return history_.is_software(alarm) && window_.last_clean(alarm.check) == alarm.step - 1;
}

bool Recovery::may_keep(const std::vector<Node>& nodes) const {
  return config_.keep_transient && has_retries() &&
         std::ranges::find_first_of(nodes, kept_) == nodes.end();
}

Diagnosis Recovery::diagnose(Alarm& alarm, bool replaced) {
  const CheckConfig& check = *std::ranges::find(checks_, alarm.check, &CheckConfig::name);
  Diagnoser diagnoser(alarm, trainer_, checkpoints_, devices_, ledger_, history_,
                      {check, window_.last_clean(alarm.check), config_.retests, config_.risk});
  return replaced ? diagnoser.diagnose_replaced() : diagnoser.diagnose();
}

// An alarm that nothing explains always counts, since a bad GPU may be behind it.
bool Recovery::take_retry(const Alarm& alarm, bool in_software) {
  if (!in_software) return retries_++ < config_.max_retries;
  std::uint64_t outcome = 0;
  for (Step step = window_.last_clean(alarm.check) + 1; step <= alarm.step; ++step) {
    if (ledger_.has(step))
      outcome += fingerprint::word_term(ledger_.row(step).own + ledger_.row(step).reduced, step);
  }
  return software_retries_.take(alarm.step, outcome, config_.max_retries);
}

std::variant<Rollback, Stop> Recovery::answer(std::span<Alarm> alarms, bool replaced) {
  Alarm& alarm = alarms.back();
  const Diagnosis diagnosis = diagnose(alarm, replaced);
  withdraw_blame(alarms, diagnosis.withdrawn);
  Rollback rollback{.step = alarm.step,
                    .suspect_from = window_.last_clean(alarm.check) + 1,
                    .retest = diagnosis.retest,
                    .walk = diagnosis.walk,
                    .given_back = diagnosis.withdrawn};
  // The plain window stays suspect if the ledger ends inside it, or cannot explain the alarm.
  if (const auto& walk = rollback.walk;
      walk && walk->first_corrupted && walk->reached < rollback.suspect_from)
    rollback.suspect_from = *walk->first_corrupted;
  Placement placement = trainer_.placement();
  rollback.apply_to(placement);

  const int spares = placement.spares_left();
  const bool can_go_on = replaced || can_go_on_without(std::ssize(alarm.nodes), placement),
             can_keep = !alarm.nodes.empty() && may_keep(alarm.nodes);
  Stop stop{alarm.step,
            Stop::Cause::out_of_spares,
            fmt::format("{} must be replaced, and {} is left", numbered("node", alarm.nodes),
                        spares == 0 ? "no spare" : fmt::format("only {} of the spares", spares)),
            alarm.nodes,
            std::nullopt,
            rollback.given_back};
  if (!can_go_on && !can_keep && !trainer_.config().checkpoints.folder) return stop;
  if (alarm.nodes.empty() && !take_retry(alarm, diagnosis.in_software)) {
    return Stop{
        .step = alarm.step,
        .cause = Stop::Cause::out_of_retries,
        .reason = why_out_of_retries(diagnosis.in_software, software_retries_, config_.max_retries),
        .given_back = rollback.given_back};
  }
  if (can_keep && rollback.retest && !rollback.retest->repeats) {
    ++retries_;
    rollback.kept = alarm.nodes;
    for (const Node node : alarm.nodes) history_.keep(node);
    kept_.insert(kept_.end(), alarm.nodes.begin(), alarm.nodes.end());
  } else {
    rollback.nodes = alarm.nodes;
    for (const Node node : alarm.nodes) {
      if (replaced || !can_go_on) {
        rollback.spares.push_back(node);
      } else if (placement.spares_left() > 0) {
        rollback.spares.push_back(placement.replace(node));
      } else {
        placement.remove(node);
      }
    }
  }
  const bool stops = !can_go_on && rollback.kept.empty();
  // A run that stops stays off the blamed nodes.
  if (!stops) trainer_.move_to(placement);
  rollback.resumed_from = checkpoints_.roll_back(trainer_, rollback.suspect_from - 1);
  window_.roll_back(rollback.resumed_from);
  // Fewer ranks cannot repeat the earlier steps.
  if (rollback.shrinks()) ledger_.start_after(rollback.resumed_from);
  if (!stops) return rollback;
  if (trainer_.config().checkpoints.folder) stop.prepared = std::move(rollback);
  return stop;
}

Recovery::State Recovery::state() {
  return {retries_,          kept_,           window_.last_clean(), ledger_.state(),
          software_retries_, history_.state()};
}

void Recovery::restore(State state) {
  retries_ = state.retries;
  software_retries_ = state.software_retries;
  history_.state() = std::move(state.history);
  kept_ = std::move(state.kept);
  window_.restore(std::move(state.last_clean));
  ledger_.state() = std::move(state.ledger);
}

}  // namespace ringfault
