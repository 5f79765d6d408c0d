#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace ringfault::cli {

// "0.25", "12.5", "1,250".
std::string rounded_amount(double number);

// Prints the fields of analysis::MonthlyAlarms.
void print_false_alarms(const nlohmann::ordered_json& json);

}  // namespace ringfault::cli
