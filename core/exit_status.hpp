#pragma once

#include <cstdint>

namespace ringfault {

enum class ExitStatus : std::uint8_t { ran = 0, failed = 1, bad_input = 2, could_not_run = 3 };

}  // namespace ringfault
