#include "ringfault/recover/recovery.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"

namespace ringfault {

RecoveryPlan RecoveryPlan::read(const Table& root) {
  const Table table = root.table("recovery");
  RecoveryPlan plan;
  plan.enabled = table.boolean("enabled", plan.enabled);
  plan.max_retries = table.integer("max_retries", plan.max_retries, {0, 1'000'000});
  plan.window = static_cast<Window>(
      table.choice("window", plan.enabled ? "ledger" : "last_clean", {"last_clean", "ledger"}));
  // A stored scenario with `last_clean` must run, and resolve, as it did without these keys.
  const auto applies = [&](const char* key) {
    return plan.window == Window::ledger || table.has(key);
  };
  plan.keep_transient = applies("keep_transient") && table.boolean("keep_transient", false);
  plan.retests =
      applies("retests") || plan.keep_transient
          ? table.integer("retests", plan.retests, {plan.keep_transient ? 1 : 0, 100'000})
          : 0;
  if (applies("no_spare"))
    plan.no_spare =
        static_cast<NoSpare>(table.choice("no_spare", "stop", {"stop", "shrink", "restart"}));
  if (plan.no_spare == NoSpare::restart && !root.table("train").has("checkpoint_dir"))
    table.fail("no_spare", "a restart needs train.checkpoint_dir");
  return plan;
}

void Rollback::apply_to(Placement& placement) const {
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
  if (plan_.window == RecoveryPlan::Window::ledger && trainer_.transport().exact())
    trainer_.taps().attach(ledger_);
}

void Recovery::prune(Step also_needed) {
  std::vector<Step> needed = window_.last_clean();
  needed.push_back(also_needed);
  checkpoints_.prune(needed);
  const auto oldest = checkpoints_.steps().upper_bound(0);
  const CheckpointPlan& plan = trainer_.plan().checkpoints;
  // Until the first is dropped, the walk back can reach step 0.
  if (std::ssize(checkpoints_.steps()) <= plan.keep || *oldest <= plan.every) return;
  if (std::ranges::min(needed) >= *oldest) ledger_.forget_through(*oldest);
}

bool Recovery::can_go_on_without(const std::vector<Node>& nodes) const {
  const Placement& placement = trainer_.placement();
  return std::ssize(nodes) <= placement.spares_left() ||
         (plan_.no_spare == RecoveryPlan::NoSpare::shrink &&
          std::ssize(nodes) < placement.nodes() + placement.spares_left());
}

bool Recovery::may_keep(const std::vector<Node>& nodes) const {
  return plan_.keep_transient && has_retries() &&
         std::ranges::find_first_of(nodes, kept_) == nodes.end();
}

std::optional<Placement> Recovery::placement_without(const std::vector<Node>& nodes) const {
  Placement healthy = trainer_.placement();
  std::vector<Node> without_spare;
  for (const Node node : nodes) {
    if (healthy.spares_left() > 0) {
      healthy.replace(node);
    } else {
      without_spare.push_back(node);
    }
  }
  if (std::ssize(without_spare) == healthy.nodes()) return std::nullopt;
  healthy.double_up(without_spare);
  return healthy;
}

void Recovery::cross_examine(Alarm& alarm) {
  const std::optional<Placement> healthy = placement_without(alarm.nodes);
  if (alarm.nodes.empty() || plan_.retests == 0 || !healthy) return;
  const CheckPlan& check = *std::ranges::find(checks_, alarm.check, &CheckPlan::name);
  if (!Inquest(trainer_, checkpoints_, devices_, *healthy)
           .follows_the_ranks(alarm, check, window_.last_clean(alarm.check), plan_.retests))
    return;
  Blame& blame = alarm.finding.blame;
  blame = {{},
           fmt::format("the work of {} stands out on other nodes as it did on {}, which points to "
                       "the software or to a link",
                       numbered("rank", blame.ranks), numbered("node", alarm.nodes)),
           true};
  alarm.cleared_nodes = std::exchange(alarm.nodes, {});
}

void Recovery::investigate(const Alarm& alarm, bool replaced, Rollback& rollback) {
  const std::optional<Placement> healthy =
      placement_without(replaced ? std::vector<Node>() : alarm.nodes);
  const bool has_ledger = ledger_.has(alarm.step);
  const bool retests = !replaced && plan_.retests > 0 && trainer_.transport().exact();
  if (!healthy || !(has_ledger || retests)) return;
  Inquest inquest(trainer_, checkpoints_, devices_, *healthy);
  if (retests) rollback.retest = inquest.retest(alarm.step, plan_.retests);
  if (!has_ledger) return;
  const WalkBack& walk =
      rollback.walk.emplace(inquest.walk_back(ledger_, alarm.step, rollback.suspect_from - 1));
  // The plain window stays suspect if the ledger ends inside it, or cannot explain the alarm.
  if (walk.first_corrupted && walk.reached < rollback.suspect_from)
    rollback.suspect_from = *walk.first_corrupted;
}

std::variant<Rollback, Stop> Recovery::answer(const Alarm& alarm, bool replaced) {
  Placement placement = trainer_.placement();
  const int spares = placement.spares_left();
  const bool can_go_on = replaced || can_go_on_without(alarm.nodes),
             can_keep = may_keep(alarm.nodes);
  Stop stop{alarm.step, Stop::Cause::out_of_spares,
            fmt::format("{} must be replaced, and {} is left", numbered("node", alarm.nodes),
                        spares == 0 ? "no spare" : fmt::format("only {} of the spares", spares)),
            alarm.nodes};
  if (!can_go_on && !can_keep && !trainer_.plan().checkpoints.folder) return stop;
  if (alarm.nodes.empty() && retries_++ >= plan_.max_retries) {
    return Stop{alarm.step, Stop::Cause::out_of_retries,
                fmt::format("an alarm blames nobody, and the {} that recovery.max_retries allows "
                            "are used up",
                            counted(plan_.max_retries, "retry", "retries"))};
  }
  Rollback rollback{.step = alarm.step, .suspect_from = window_.last_clean(alarm.check) + 1};
  if (!alarm.nodes.empty()) investigate(alarm, replaced, rollback);
  if (can_keep && rollback.retest && !rollback.retest->repeats) {
    ++retries_;
    rollback.kept = alarm.nodes;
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
  if (trainer_.plan().checkpoints.folder) stop.prepared = std::move(rollback);
  return stop;
}

Recovery::State Recovery::state() {
  return {retries_, kept_, window_.last_clean(), ledger_.state()};
}

void Recovery::restore(State state) {
  retries_ = state.retries;
  kept_ = std::move(state.kept);
  window_.restore(std::move(state.last_clean));
  ledger_.state() = std::move(state.ledger);
}

}  // namespace ringfault
