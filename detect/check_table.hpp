#pragma once

#include "ringfault/detect/check.hpp"

namespace ringfault {

// The checks that [checks] names, in the order in which they run; without the table, the usual
// ones.
std::vector<CheckConfig> read_checks(const Table& root);

std::vector<std::string> check_names();

// With this check on, a run writes checkpoints even if it cannot roll back.
inline constexpr const char* kCheckpointCheck = "checkpoint";

// Reads a check's keys other than `every`.
using ReadCheck = std::function<CheckRecipe(const Table& settings)>;

// Lets [checks] name one more, which runs after the others. Call it before any scenario is read.
void add_check(const std::string& name, ReadCheck read, Step usual_every = 1);

// Each is defined in its check's file in counters/.
CheckRecipe read_skips_check(const Table& settings);
CheckRecipe read_rows_check(const Table& settings);
CheckRecipe read_transfers_check(const Table& settings);
CheckRecipe read_dispatch_check(const Table& settings);
CheckRecipe read_checkpoint_check(const Table& settings);

}  // namespace ringfault
