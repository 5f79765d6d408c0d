#pragma once

#include <string>
#include <vector>

#include "ringfault/campaign/compared_checks.hpp"
#include "ringfault/campaign/scoring/tally.hpp"
#include "ringfault/run/run_config.hpp"

namespace ringfault {

// A scenario with its [campaign] table.
class CampaignConfig : public TrialDesign {
 public:
  static CampaignConfig read(Document& document);

  // Trial `number` before it has run: its fault, and what that is.
  CampaignRecord draw(std::int64_t number) const;
  Fault fault_of(const CampaignRecord& trial) const;
  // The scenario that runs this trial up to its horizon.
  std::string scenario_of(const CampaignRecord& trial) const;

  RunConfig clean_config(std::int64_t number) const;

  std::vector<std::string> check_names() const;
  CampaignOutline outline() const;

  RunConfig run;
  // Only with `first_firing`.
  ComparedChecks compared;
};

}  // namespace ringfault
