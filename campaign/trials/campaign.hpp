#pragma once

#include <functional>
#include <optional>

#include "ringfault/campaign/trials/check_cost.hpp"
#include "ringfault/campaign/trials/crew.hpp"

namespace ringfault {

// The trials and clean runs whose numbers leave this remainder.
struct Shard {
  std::int64_t index = 0, count = 1;

  bool holds(std::int64_t number) const { return number % count == index; }
};

inline constexpr const char* kOneShard = "this is one shard of a campaign";

// All of a campaign's result that is not in its journal.
struct CampaignFacts {
  Shard shard;
  std::string device;
  bool exact = true;
  CampaignRecord baseline;
  // Nothing if no trial had to be run.
  std::optional<double> trials_per_second;
  // By check; empty if not measured.
  std::vector<StepTimeRatio> costs;
  std::int64_t repeated_trials = 0, repeated_elsewhere = 0;
  // Where the same work gave two results.
  std::vector<std::string> suspected_corruption;
  std::vector<std::string> notes;
};

struct CampaignHooks {
  // On any thread, between any two steps. It may end the campaign by throwing.
  std::function<void()> between_steps = [] {};
  std::function<void(const char* task, std::int64_t done, std::int64_t total)> progress =
      [](auto...) {};
};

// Runs all that the journal lacks. Only the leading process has one, and only its result is whole.
CampaignFacts run_campaign(const CampaignPlan& plan, Shard shard, Crew& crew, Journal* journal,
                           const CampaignHooks& hooks);

}  // namespace ringfault
