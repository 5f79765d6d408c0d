#pragma once

// The public header for RunResult, which Scenario::run() returns.
#include "ringfault/run/run_result.hpp"
