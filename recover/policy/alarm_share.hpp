#pragma once

#include <cstdint>

namespace ringfault {

// The chance of at least `hits` in `tries`, each with this chance.
double binomial_tail(std::int64_t hits, std::int64_t tries, double chance);

// Whether one of a job's `places`, which are its nodes or its devices, has had too many of the
// alarms for chance: `here` of `all`. A race strikes every place alike, and a bad GPU does not.
bool exceeds_its_share(std::int64_t here, std::int64_t all, std::int64_t places);

}  // namespace ringfault
