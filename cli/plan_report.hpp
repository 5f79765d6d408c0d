#pragma once

#include "ringfault/sim/plan/plan_json.hpp"

namespace ringfault::cli {

void print_plan(const planning::Json& json);

}  // namespace ringfault::cli
