#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ringfault::cpu {

// Highway's names for the targets that this build and this processor share, best first.
std::vector<std::string> simd_targets();

std::string current_simd_target();

// For the whole process, while no kernel runs. An unknown name is an InputError.
void force_simd_target(std::string_view name);

}  // namespace ringfault::cpu
