#pragma once

#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {

// The labels and their values in a switch's line, whichever comes first: "3 runts  0 CRC",
// "Drops: 0, Runts: 3", "Local Fault    true" or "<runts>3</runts>".
std::vector<std::pair<std::string_view, std::string_view>> labelled_counts(std::string_view text);

}  // namespace ringfault::readers
