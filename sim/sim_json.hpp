#pragma once

#include <nlohmann/json.hpp>

#include "ringfault/core/json_number.hpp"
#include "ringfault/sim/calibration.hpp"
#include "ringfault/sim/simulation.hpp"

namespace ringfault::sim {

using Json = nlohmann::ordered_json;

// `calibration` is null if latency and bandwidth are the scenario's own.
Json to_json(const SimConfig& config, const SimResult& result, const Calibration* calibration);

// `against` may be null.
Json to_json(const Calibration& calibration, const AllReduceTable* against);

}  // namespace ringfault::sim
