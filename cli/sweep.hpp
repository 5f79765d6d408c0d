#pragma once

#include <string>
#include <utility>
#include <vector>

namespace ringfault::cli {

// Keys, each with a value as it was written.
using SweepPoint = std::vector<std::pair<std::string, std::string>>;

// Every combination of "key=a,b,c" and "other=x,y", the last key changing fastest. Commas inside
// brackets or quotes part nothing. No sweeps give one empty point. Throws InputError.
std::vector<SweepPoint> sweep_points(const std::vector<std::string>& sweeps);

}  // namespace ringfault::cli
