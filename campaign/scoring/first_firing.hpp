#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <optional>

#include "ringfault/campaign/scoring/step_time_ratio.hpp"
#include "ringfault/results/campaign_records.hpp"

namespace ringfault {

// Sets of checks that a campaign scores side by side, on the same first firings.
struct Comparison {
  // A check with all its settings but `every` and `sample`. Each runs in every trial.
  struct Check {
    std::string label;
    // Whether it has every GPU compute another's work, in which a bad GPU can also give itself
    // away.
    bool audits = false;
  };
  struct Member {
    // An index into `checks`.
    std::size_t check = 0;
    Step every = 1;
    double sample = 1;
  };
  struct Set {
    std::string name;
    std::vector<Member> members;
  };

  static constexpr std::size_t kMostChecks = 62;

  std::vector<Check> checks;
  // The first is the scenario's [checks].
  std::vector<Set> sets;
};

// What the parts of a Comparison add to a step. The lists are empty if that was not measured.
struct ComparedCosts {
  std::vector<StepTimeRatio> checks, sets;
};

// The chance that some member runs in a step and samples the struck product, among those members
// whose bit is set in `seen_by`.
double chance_to_see(std::span<const Comparison::Member> members, std::int64_t seen_by);

// The mean number of steps from a fault's first firing to the alarm, if it fires in a share `rate`
// of its GPU's passes. A firing is seen with the chance `seen`, and an audit adds `seen_in_audits`.
// It is infinite if both are 0.
double steps_before_the_alarm(double rate, double seen, double seen_in_audits);

// Counts the trials of a campaign with `first_firing`.
class FirstFiringTally {
 public:
  // `comparison` must outlive the tally.
  FirstFiringTally(const Comparison& comparison, const std::vector<std::string>& sites);

  void add(const CampaignRecord& trial);
  nlohmann::ordered_json to_json(const ComparedCosts& costs) const;

 private:
  // Of the silent and material first firings.
  struct Counts {
    std::int64_t trials = 0, detected = 0;
    // The number of trials for each value of FirstFiring::seen_by.
    std::map<std::int64_t, std::int64_t> seen_by;
  };

  nlohmann::ordered_json row_of(const Comparison::Set& set, const Counts& counts) const;
  nlohmann::ordered_json rows_of(const std::vector<Comparison::Set>& sets,
                                 const std::vector<StepTimeRatio>& costs) const;

  const Comparison& comparison_;
  Counts all_;
  std::map<std::string, Counts> by_site_;
  std::int64_t not_finite_ = 0, immaterial_ = 0;
  nlohmann::ordered_json escapes_ = nlohmann::ordered_json::array();
};

// The costs in what FirstFiringTally::to_json() gave.
ComparedCosts costs_in(const nlohmann::json& first_firing);

}  // namespace ringfault
