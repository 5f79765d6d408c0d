#pragma once

#include "ringfault/detect/check.hpp"

namespace ringfault {

// The checks that [checks] names, in the order in which they run; without the table, the usual
// ones.
std::vector<CheckPlan> read_checks(const Table& root);

std::vector<std::string> check_names();

// Each is defined in its check's file, and reads that check's keys other than `every`.
CheckRecipe read_nonfinite_check(const Table& settings);
CheckRecipe read_replay_check(const Table& settings);
CheckRecipe read_fingerprint_check(const Table& settings);
CheckRecipe read_seal_check(const Table& settings);
CheckRecipe read_reduce_check(const Table& settings);
CheckRecipe read_matmul_check(const Table& settings);
CheckRecipe read_norm_check(const Table& settings);
CheckRecipe read_loss_check(const Table& settings);
CheckRecipe read_megatron_check(const Table& settings);
CheckRecipe read_moments_check(const Table& settings);
CheckRecipe read_update_check(const Table& settings);

}  // namespace ringfault
