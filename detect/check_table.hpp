#pragma once

#include "ringfault/detect/check.hpp"

namespace ringfault {

// The checks that [checks] names, in the order in which they run; without the table, the usual
// ones.
std::vector<CheckPlan> read_checks(const Table& root);

std::vector<std::string> check_names();

// Each is defined in its check's file, and reads that check's keys other than `every`.
MakeCheck read_nonfinite_check(const Table& settings);
MakeCheck read_replay_check(const Table& settings);
MakeCheck read_fingerprint_check(const Table& settings);

}  // namespace ringfault
