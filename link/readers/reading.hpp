#pragma once

#include "ringfault/link/readers/names.hpp"

namespace ringfault::readers {

// The value in a tool's words, such as "1,024", "0.77 mW / -1.15 dBm", "400G", "4x" or "Active". It
// is in the unit of `meaning`.
std::optional<double> reading_of(const MetricInfo& meaning, std::string_view text);

}  // namespace ringfault::readers
