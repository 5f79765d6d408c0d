#pragma once

#include "ringfault/plan/plan_json.hpp"

namespace ringfault::cli {

void print_plan(const plan::Json& json);

}  // namespace ringfault::cli
