#pragma once

#include <nlohmann/json.hpp>

// What `ringfault campaign` and `ringfault replay` print for people.
namespace ringfault::cli {

// From `detected`, `trials` and `interval`.
std::string caught(const nlohmann::ordered_json& row);
// The same for those with an alarm that was not cleared.
std::string confirmed(const nlohmann::ordered_json& row);

void print_campaign(const nlohmann::ordered_json& summary);
void print_trial(const nlohmann::ordered_json& trial);

}  // namespace ringfault::cli
