#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdio>

#include "ringfault/link/doctor/acceptance.hpp"

namespace ringfault::doctor {

// All but `steps`.
nlohmann::ordered_json to_json(const Diagnosis& diagnosis, const readers::Evidence& evidence);
nlohmann::ordered_json to_json(const Acceptance& acceptance);

// Adds `steps` on the way: as a tree, a day's would take more memory than all the rest.
void print_with_steps(const nlohmann::ordered_json& json, const readers::Evidence& evidence,
                      std::FILE* stream);

}  // namespace ringfault::doctor
