#pragma once

#include <cctz/time_zone.h>

#include <optional>
#include <string>
#include <string_view>

namespace ringfault::readers {

// Takes "Z", "+02:00", "UTC+2" or "CET" off the front of the text, as the offset east of UTC.
std::optional<cctz::seconds> take_zone(std::string_view& text);

// The zone that is written as above, or by its name, such as "Europe/Berlin". An empty name is UTC,
// and an unknown name is an InputError.
cctz::time_zone zone_named(const std::string& name);

}  // namespace ringfault::readers
