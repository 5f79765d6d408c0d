#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <optional>

#include "ringfault/core/text.hpp"
#include "ringfault/testing/scenario.hpp"

// GoogleTest matchers for a RunResult.
// NOLINTBEGIN(readability-identifier-naming)
namespace ringfault::matchers {

// EXPECT_THAT(result, Fires("replay").Within(10).Blaming({2})). It looks at that check's first
// alarm; a cleared one counts only if there is no other.
class Fires {
 public:
  using is_gtest_matcher = void;

  explicit Fires(std::string check) : check_(std::move(check)) {}

  // Of the first injection, where 0 is the same step.
  [[nodiscard]] Fires Within(Step steps) const {
    Fires narrower = *this;
    narrower.within_ = steps;
    return narrower;
  }

  // Exactly these nodes; {} for nobody.
  [[nodiscard]] Fires Blaming(std::vector<Node> nodes) const {
    Fires narrower = *this;
    std::ranges::sort(nodes);
    narrower.nodes_ = std::move(nodes);
    return narrower;
  }

  bool MatchAndExplain(const RunResult& result, std::ostream* why) const {
    const std::string objection = objection_to(result);
    if (why != nullptr) *why << objection;
    return objection.empty();
  }

  void DescribeTo(std::ostream* out) const {
    *out << check_ << " fires";
    if (within_) *out << " within " << counted(*within_, "step") << " of the fault";
    if (nodes_) *out << " and blames " << in_words(*nodes_);
  }

  void DescribeNegationTo(std::ostream* out) const {
    *out << "it is not so that ";
    DescribeTo(out);
  }

 private:
  static std::string in_words(const std::vector<Node>& nodes) {
    return nodes.empty() ? "nobody" : numbered("node", nodes);
  }

  std::string objection_to(const RunResult& result) const {
    RunResult own{.injections = result.injections};
    std::ranges::copy_if(result.alarms, std::back_inserter(own.alarms),
                         [&](const Alarm& alarm) { return alarm.check == check_; });
    const Alarm* alarm = own.first_alarm();
    if (alarm == nullptr) return check_ + " raised no alarm";
    const std::optional<Step> latency = own.latency();
    if (within_ && !latency) return "nothing was injected before the alarm";
    if (within_ && latency > within_) return "it took " + counted(latency.value_or(0), "step");
    return nodes_ && alarm->nodes != *nodes_ ? "it blames " + in_words(alarm->nodes) : "";
  }

  std::string check_;
  std::optional<Step> within_;
  std::optional<std::vector<Node>> nodes_;
};

MATCHER(IsQuiet, negation ? "has an alarm" : "has no alarm") {
  return arg.alarms.empty();
}

MATCHER(LosesNoNode, negation ? "loses a node" : "loses no node") {
  return arg.lost_nodes().empty();
}

MATCHER(ClearsTheHardware, negation ? "does not clear the hardware" : "clears the hardware") {
  *result_listener << "the hardware is " << name_of(arg.hardware());
  return arg.hardware() == Hardware::cleared;
}

MATCHER_P(HasDamage, damage,
          (negation ? "has damage other than " : "has damage ") + name_of(damage)) {
  return arg.damage == damage;
}

// Those of the scenario's [expect] and [control]. A scenario without any does not match.
MATCHER(MeetsItsExpectations, negation ? "misses an expectation" : "meets its expectations") {
  if (arg.expectations.empty()) *result_listener << "the scenario expects nothing";
  for (const Expectation& expectation : arg.expectations) {
    if (!expectation.met()) *result_listener << "\n  " << expectation.complaint();
  }
  return !arg.expectations.empty() && arg.meets_expectations();
}

}  // namespace ringfault::matchers
// NOLINTEND(readability-identifier-naming)
