#include "ringfault/core/words.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

bool has_thousands(std::string_view word) {
  const std::vector<std::string_view> groups = split(word, ',');
  return groups.size() > 1 && groups.front().size() <= 3 &&
         std::ranges::all_of(groups, is_digits) &&
         std::all_of(groups.begin() + 1, groups.end(),
                     [](auto group) { return group.size() == 3; });
}

}  // namespace

std::string without_colours(std::string_view text) {
  std::string plain;
  for (std::size_t start = 0; (start = text.find("\x1B[")) != std::string_view::npos;) {
    plain += text.substr(0, start);
    text.remove_prefix(
        std::min(text.size() - 1, text.find_first_not_of("0123456789;?", start + 2)) + 1);
  }
  return plain += text;
}

std::vector<std::string_view> words_of(std::string_view line) {
  constexpr std::string_view kSeparators = " \t;|\"";
  std::vector<std::string_view> words;
  for (std::size_t start = 0;
       (start = line.find_first_not_of(kSeparators)) != std::string_view::npos;) {
    const std::string_view word =
        line.substr(start, line.find_first_of(kSeparators, start) - start);
    line.remove_prefix(start + word.size());
    if (has_thousands(word)) {
      words.push_back(word);
      continue;
    }
    for (const std::string_view part : split(word, ',')) {
      if (!part.empty()) words.push_back(part);
    }
  }
  return words;
}

std::optional<double> parse_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) {
    return std::nullopt;
  }
  return value;
}

std::optional<double> parse_count(std::string_view text) {
  std::string digits(text);
  if (has_thousands(text)) std::erase(digits, ',');
  // "57.000" may be 57 thousand.
  if (!is_digits(digits) && digits.find_first_of("eE") == std::string::npos) return std::nullopt;
  const auto value = parse_number(digits);
  return value && *value >= 0 && *value < 1e30 && *value == std::floor(*value) ? value
                                                                               : std::nullopt;
}

}  // namespace ringfault
