// A suite is several scenarios. Each operand is a file, a folder, or the name of an example.
#pragma once

#include <nlohmann/json.hpp>

#include "ringfault/testing/suite/case_result.hpp"

namespace ringfault {

bool names_a_folder(const std::string& operand);

// A folder stands for its scenario files, in the order of their names. Throws InputError.
std::vector<std::string> scenario_paths(const std::vector<std::string>& operands);

nlohmann::ordered_json json_of_suite(const std::vector<CaseResult>& cases);

}  // namespace ringfault
