#include "ringfault/recover/recovery.hpp"

#include <fmt/core.h>

#include "ringfault/core/text.hpp"

namespace ringfault {

RecoveryPlan RecoveryPlan::read(const Table& root) {
  const Table table = root.table("recovery");
  const RecoveryPlan usual;
  table.choice("window", "last_clean", {"last_clean"});
  return {.enabled = table.boolean("enabled", usual.enabled),
          .max_retries = table.integer("max_retries", usual.max_retries, {0, 1'000'000})};
}

std::variant<Rollback, Stop> Recovery::answer(const Alarm& alarm) {
  const int spares = trainer_.placement().spares_left();
  if (std::ssize(alarm.nodes) > spares) {
    return Stop{
        alarm.step, Stop::Cause::out_of_spares,
        fmt::format("{} must be replaced, and {} is left", numbered("node", alarm.nodes),
                    spares == 0 ? "no spare" : fmt::format("only {} of the spares", spares))};
  }
  if (alarm.nodes.empty() && retries_++ == plan_.max_retries) {
    return Stop{alarm.step, Stop::Cause::out_of_retries,
                fmt::format("an alarm blames nobody, and the {} that recovery.max_retries allows "
                            "are used up",
                            counted(plan_.max_retries, "retry", "retries"))};
  }
  const Step last_clean = window_.last_clean(alarm.check);
  Rollback rollback{.step = alarm.step,
                    .nodes = alarm.nodes,
                    .suspect_from = last_clean + 1,
                    .resumed_from = checkpoints_.newest_at_or_before(last_clean)};
  for (const Node node : alarm.nodes) rollback.spares.push_back(trainer_.replace_node(node));
  checkpoints_.roll_back(trainer_, rollback.resumed_from);
  window_.roll_back(rollback.resumed_from);
  return rollback;
}

}  // namespace ringfault
