#pragma once

#include <deque>

#include "ringfault/campaign/scoring/first_firing.hpp"
#include "ringfault/detect/monitor.hpp"

namespace ringfault {

// The scenario's [checks] and the sets in [[campaign.compare]].
struct ComparedChecks : Comparison {
  // `own` are the scenario's checks.
  static ComparedChecks read(const Table& root, const std::vector<CheckConfig>& own);

  // By Comparison::checks: a list of that one check, due in every step and on every product.
  std::vector<std::vector<CheckConfig>> configs;
};

// A monitor for each compared check. They only watch, and never end a step.
class ComparedMonitors {
 public:
  enum class Which : std::uint8_t { all, those_with_a_history };

  // Attaches them to the trainer. `compared` must outlive them.
  ComparedMonitors(const ComparedChecks& compared, Trainer& trainer, Which which);

  void copy_histories(const ComparedMonitors& origin);
  // The checks that run here, and had no score in the step that has just run.
  std::vector<std::size_t> without_score() const;
  // FirstFiring::seen_by, for the step that has just run.
  std::int64_t seen_by(Node faulty) const;

 private:
  // By check.
  std::deque<std::optional<Monitor>> monitors_;
};

// Whether one of the alarms is confirmed and blames that node, and none blames another.
bool blame_only(const std::vector<Alarm>& alarms, Node node);

}  // namespace ringfault
