#pragma once

#include <string>

#include "ringfault/run/run_config.hpp"

namespace ringfault {

// The object that `ringfault run --json` prints.
std::string to_json(const RunConfig& config, const RunResult& result);

}  // namespace ringfault
