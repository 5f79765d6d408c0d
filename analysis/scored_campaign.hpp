#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "ringfault/core/statistics.hpp"
#include "ringfault/results/campaign_file.hpp"
#include "ringfault/results/check_outline.hpp"

namespace ringfault::analysis {

// Choices are made on one half of the trials and fault-free seeds, and reported on the other.
enum Half : std::uint8_t { kChoosing, kReporting };

struct StoredCheck : CheckOutline {
  // The share that it adds to a step; nothing if that was not measured.
  std::optional<double> cost;
  // By half, sorted; of the steps in which it ran.
  std::array<std::vector<double>, 2> clean_scores;
  // Its other keys in the campaign's scenario, each after a comma.
  std::string settings;
  // By half: further scores, none above those in `clean_scores`, that were only counted.
  std::array<std::int64_t, 2> unkept{};
  // Of `cost`, and like it never below 0.
  Interval cost_interval{};
  // In a fault-free run, where an alarm should have been cleared.
  bool blamed_a_healthy_node = false;
};

// A campaign's scores, in memory.
struct ScoredCampaign {
  // With `only_harmful`, trials count only if their damage is harmful or fatal, and first firings
  // only if they are silent and material. Those that changed nothing never do.
  ScoredCampaign(const CampaignFile& file, bool only_harmful);

  // Steps until the check's score is above the threshold where the fault-free run's is not.
  std::optional<Step> latency(const CampaignRecord& trial, std::size_t check,
                              double threshold) const;

  // Whether some such alarm is known not to be cleared. Only the first of those at the campaign's
  // own threshold is on record, so for a check that clears alarms this errs low.
  bool confirms(const CampaignRecord& trial, std::size_t check, double threshold) const;

  // Whether it also blamed the faulty node, and no healthy one.
  bool blames_right(const CampaignRecord& trial, std::size_t check, double threshold) const {
    const CheckRecord& record = trial.checks[check];
    return record.blamed_right > 0 && record.blamed_wrong == 0 && confirms(trial, check, threshold);
  }

  std::string name;
  int ranks = 0;
  bool with_recovery = false;
  // On what its figures do not cover.
  std::vector<std::string> caveats;
  std::vector<StoredCheck> checks;
  CampaignRecord baseline;
  // By half.
  std::array<std::vector<CampaignRecord>, 2> trials;
  std::array<Step, 2> clean_steps{};
};

}  // namespace ringfault::analysis
