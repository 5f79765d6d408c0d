#pragma once

#include <string>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault {

// For a library call that can be neither polled nor cancelled. If it has not returned in time, a
// second thread prints the complaint and ends the process with status 3.
void call_by_deadline(Duration deadline, const std::string& complaint, FunctionRef<void()> call);

}  // namespace ringfault
