#pragma once

#include <memory>
#include <vector>

#include "ringfault/inject/link_fault.hpp"
#include "ringfault/inject/target.hpp"
#include "ringfault/inject/trigger.hpp"

namespace ringfault {

// A hardware fault lives in a GPU, whatever that computes. A software fault lives in a rank's
// work, wherever that is computed.
enum class Scope : std::uint8_t { hardware, software };

// One entry of [[faults]].
struct Fault {
  Rank rank;
  // The GPU that holds `rank` at the start.
  Gpu gpu;
  Scope scope;
  Target target;
  // Null for a link with an error rate, whose target is only a site.
  std::shared_ptr<const Corruption> corruption;
  Trigger trigger;
  // Elements past this many are counted, but not listed.
  std::int64_t log_limit;
  std::optional<LinkFault> link;
};

// Reads [[faults]], then [[links]], and the [network] that they need.
std::vector<Fault> read_faults(const Table& root, const TrainingPlan& plan,
                               std::vector<std::string>* notes = nullptr);

}  // namespace ringfault
