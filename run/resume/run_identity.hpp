#pragma once

#include <map>
#include <string>

#include "ringfault/run/run_config.hpp"

namespace ringfault {

// What must stay the same when a run is resumed. Checks, recovery, the number of steps and spares,
// and where files lie may change.
struct RunIdentity {
  static RunIdentity of(const RunConfig& config);

  // Throws an InputError that starts with `name`. `config` may have lost its faults.
  void require_fits(const RunConfig& config, const std::string& name) const;

  // Values by "table.key".
  std::map<std::string, std::string> training, faults;
};

}  // namespace ringfault
