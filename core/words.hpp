#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// For reading what tools print, as people paste and save it.
namespace ringfault {

// Takes out a terminal's escape sequences.
std::string without_colours(std::string_view text);

// Parted by white space, semicolons or bars, and without quotes. So are they by commas, unless all
// of those could part thousands: "1,024 2,048" is two words, and "a,1,2" three.
std::vector<std::string_view> words_of(std::string_view line);

// A finite number, with nothing else.
std::optional<double> parse_number(std::string_view text);

// A whole number of 0 or more, perhaps with commas between its thousands.
std::optional<double> parse_count(std::string_view text);

}  // namespace ringfault
