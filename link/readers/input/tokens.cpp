#include "ringfault/link/readers/input/tokens.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/core/words.hpp"

namespace ringfault::readers {

std::string key_of(std::string_view label) {
  std::string key;
  bool parted = false;
  for (const char letter : label) {
    if (!is_digit(letter) && !is_letter(letter)) {
      parted = !key.empty();
      continue;
    }
    if (parted) key += '_';
    key += static_cast<char>(letter | 0x20);
    parted = false;
  }
  return key;
}

Words parts_of(std::string_view text, std::string_view separators) {
  Words parts;
  for (std::size_t start = 0;
       (start = text.find_first_not_of(separators)) != std::string_view::npos;) {
    parts.push_back(text.substr(start, text.find_first_of(separators, start) - start));
    text.remove_prefix(start + parts.back().size());
  }
  return parts;
}

bool is_one_of(std::string_view word, std::string_view words) {
  if (word.empty()) return false;
  for (std::size_t at = 0; (at = words.find(word, at)) != std::string_view::npos; ++at) {
    const std::size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' '))
      return !has(word, " ");
  }
  return false;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<double> take_number(std::string_view& text) {
  std::string_view rest = trimmed(text);
  const bool minus_sign = take_prefix(rest, "\u2212");
  take_prefix(rest, "+");
  double value = 0;
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
  if (error != std::errc()) return std::nullopt;
  text = rest.substr(end - rest.data());
  return minus_sign ? -value : value;
}

std::optional<double> number_of(std::string_view text) {
  // Most cells of a large file are plain counts.
  std::uint64_t whole = 0;
  std::size_t digits = 0;
  for (; digits < text.size() && is_digit(text[digits]); ++digits)
    whole = 10 * whole + (text[digits] - '0');
  if (digits == text.size() && digits > 0 && digits < 19) return static_cast<std::int64_t>(whole);

  std::string_view rest = text;
  if (const auto value = take_number(rest); !value || rest.empty()) return value;
  std::string grouped(trimmed(text));
  for (const std::string_view mark : {" ", "'", "_", "\u00A0", "\u202F", "\u2019"}) {
    for (std::size_t at = 0; (at = grouped.find(mark)) != std::string::npos;)
      grouped.replace(at, mark.size(), ",");
  }
  const std::size_t point = std::min(grouped.find('.'), grouped.size());
  if (!parse_count(std::string_view(grouped).substr(0, point)) ||
      grouped.find(',', point) != std::string::npos)
    return std::nullopt;
  std::erase(grouped, ',');
  return parse_number(grouped);
}

std::string in_decimal(std::string_view text) {
  std::uint64_t value = 0;
  if (!text.starts_with("0x")) return std::string(text);
  const auto [end, error] = std::from_chars(text.data() + 2, text.data() + text.size(), value, 16);
  return error == std::errc() && end == text.data() + text.size() ? std::to_string(value)
                                                                  : std::string(text);
}

std::optional<std::int64_t> as_index(std::optional<double> number, double most) {
  if (!number || !(*number >= 0 && *number <= most) || *number != std::floor(*number))
    return std::nullopt;
  return static_cast<std::int64_t>(*number);
}

std::optional<double> number_after(std::string_view line, std::string_view label) {
  for (std::size_t at = 0; (at = line.find(label, at)) != std::string_view::npos; ++at) {
    if (at > 0 && (is_letter(line[at - 1]) || line[at - 1] == '_')) continue;
    std::string_view rest = line.substr(at + label.size());
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(" :='\"")));
    if (const auto number = take_number(rest)) return number;
  }
  return std::nullopt;
}

bool says_unknown(std::string_view text) {
  return text.empty() ||
         is_one_of(lowercase(text), "n/a na #n/a null none nan - -- ? unknown undefined");
}

}  // namespace ringfault::readers
