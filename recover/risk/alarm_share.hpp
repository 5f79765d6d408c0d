#pragma once

#include <cstdint>

namespace ringfault {

// Whether one of a job's `places`, which are its nodes or its devices, has had too many of the
// alarms for chance: `here` of `all`. A race strikes every place alike, and a bad GPU does not.
bool exceeds_its_share(std::int64_t here, std::int64_t all, std::int64_t places);

}  // namespace ringfault
