#pragma once

#include <memory>
#include <vector>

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
  std::shared_ptr<const Corruption> corruption;
  Trigger trigger;
  // Elements past this many are counted, but not listed.
  std::int64_t log_limit;
};

std::vector<Fault> read_faults(const Table& root, const TrainingPlan& plan);

}  // namespace ringfault
