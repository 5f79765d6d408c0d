#pragma once

#include <nlohmann/json.hpp>

#include <optional>

#include "ringfault/campaign/scoring/first_firing.hpp"
#include "ringfault/campaign/scoring/journal.hpp"
#include "ringfault/campaign/scoring/trial_design.hpp"
#include "ringfault/core/statistics.hpp"
#include "ringfault/results/campaign_file.hpp"

// From a campaign's records to its summary and its file, whatever trainer made them.
namespace ringfault {

// The scenario of a campaign on a PyTorch model has this table.
inline constexpr const char* kPyTorchTable = "pytorch";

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
  ComparedCosts compared_costs;
  std::int64_t repeated_trials = 0, repeated_elsewhere = 0;
  // Where the same work gave two results.
  std::vector<std::string> suspected_corruption;
  std::vector<std::string> notes;
  // Among which the trials were shared out; nothing after a merge.
  std::optional<int> processes;
};

struct CampaignOutline {
  TrialDesign design;
  std::int64_t parameters = 0;
  std::string scenario;
  std::vector<CheckOutline> checks;
  // Only with `first_firing`.
  Comparison comparison;
};

// The JSON of `ringfault campaign`, from one pass over the journal.
nlohmann::ordered_json summarize(const CampaignOutline& outline, const CampaignFacts& facts,
                                 const Journal& journal);

nlohmann::ordered_json to_json(const CampaignOutline& outline, const CampaignRecord& trial);

void write_results(Hdf5Writer& file, const CampaignOutline& outline, const CampaignFacts& facts,
                   const Journal& journal, const nlohmann::ordered_json& summary);

}  // namespace ringfault
