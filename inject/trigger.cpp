#include "ringfault/inject/trigger.hpp"

#include <fmt/core.h>

namespace ringfault {

Trigger::Trigger(const Table& fault, Step start, RandomStream random, const char* usual_lifetime)
    : start_(start),
      random_(random),
      lifetime_(static_cast<Lifetime>(
          fault.choice("lifetime", usual_lifetime, {"once", "intermittent", "permanent"}))) {
  if (lifetime_ == Lifetime::intermittent) {
    probability_ = fault.number("probability", 0.1, {0, 1});
  } else {
    fault.forbid("probability", "needs lifetime = \"intermittent\"");
  }
}

Trigger Trigger::lasting(const Table& table, RandomStream random) {
  Trigger trigger(random, table.has("probability") ? Lifetime::intermittent : Lifetime::permanent);
  if (trigger.is_intermittent()) trigger.probability_ = table.number("probability", 1, {0, 1});
  return trigger;
}

std::string Trigger::description() const {
  if (lifetime_ == Lifetime::intermittent) {
    return fmt::format("intermittent, probability {}", probability_);
  }
  return lifetime_ == Lifetime::once ? "once" : "permanent";
}

std::optional<std::int64_t> Trigger::race_in(Step step, Rank gpu, std::int64_t execution,
                                             bool audit) const {
  const Draw draw{state_.occasions, gpu, execution};
  const bool fires =
      lifetime_ == Lifetime::once ? !state_.spent && !audit : random_.uniform(draw) < probability_;
  if (step < start_ || !fires) return std::nullopt;
  return static_cast<std::int64_t>(random_.block(draw)[1] >> 1U);
}

std::optional<std::int64_t> Trigger::next_occasion(Step step) {
  if (state_.retired) return std::nullopt;
  const std::int64_t occasion = state_.occasions++;
  const bool fires = lifetime_ == Lifetime::once
                         ? step >= start_ && !state_.spent
                         : state_.started && random_.uniform({.index = occasion}) < probability_;
  return fires ? std::optional(occasion) : std::nullopt;
}

}  // namespace ringfault
