#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The small pieces of tools' lines.
namespace ringfault::readers {

using Words = std::vector<std::string_view>;

inline bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}
inline bool is_letter(char letter) {
  return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z';
}
inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// "Rx Power [dBm]" is "rx_power_dbm".
std::string key_of(std::string_view label);
// Parted by any of the separators, without empty ones.
Words parts_of(std::string_view text, std::string_view separators = " \t");
// Whether it is one of these words, which are parted by spaces.
bool is_one_of(std::string_view word, std::string_view words);
// Takes it off the front, if it is there.
bool take_prefix(std::string_view& text, std::string_view prefix);

// Takes a number off the front, after any spaces. It may be "nan" or "-inf".
std::optional<double> take_number(std::string_view& text);
// The same with nothing else, or with digits in groups of three.
std::optional<double> number_of(std::string_view text);
// "255" for "0xff". Any other text stays as it is.
std::string in_decimal(std::string_view text);
// A whole number from 0 to `most`.
std::optional<std::int64_t> as_index(std::optional<double> number, double most = 1e15);
inline std::optional<std::int64_t> index_of(std::string_view text, double most = 1e15) {
  return as_index(number_of(text), most);
}
// The number behind the first `label` that starts a word and has one, perhaps behind ':' or '='.
std::optional<double> number_after(std::string_view line, std::string_view label);

// "", "N/A", "null" and their like.
bool says_unknown(std::string_view text);

}  // namespace ringfault::readers
