#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ringfault {

std::string lowercase(std::string_view text);
std::string_view trimmed(std::string_view text);
// Empty parts are kept.
std::vector<std::string_view> split(std::string_view text, char separator);

// The candidate that `word` most likely misspells, if one is close.
std::optional<std::string> nearest(std::string_view word,
                                   const std::vector<std::string>& candidates);

// "a", "a and b", "a, b and c". A long list is cut, and ends with the number left out.
std::string listed(const std::vector<std::string>& items, std::string_view conjunction = "and");

// "rank 2", "ranks 1 and 3", "ranks 8-15".
std::string numbered(std::string_view noun, const std::vector<int>& numbers);

// "1 node", "1,024 nodes".
std::string counted(std::int64_t count, std::string_view noun, std::string_view plural = {});

std::string with_commas(std::int64_t number);
// "4.2%", and never "100%" or "0%" for a share that is not.
std::string percent(double share);
std::string hex(std::uint64_t value);

// Escapes control characters, so that text from a file cannot drive the terminal.
std::string printable(std::string_view text);

// Decodes a file as editors save it: UTF-8 with or without a BOM, or UTF-16 with one. All line
// ends become "\n".
std::string decode_text(std::string_view bytes);

}  // namespace ringfault
