#include "ringfault/link/readers/input/pattern.hpp"

#include <algorithm>
#include <utility>

#include "ringfault/core/text.hpp"

namespace ringfault::readers {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
// The search takes quadratic time at worst, so it reads only this much of a line.
constexpr std::size_t kLongestMatchedLine = 4000;

bool take_blanks(std::string_view& text) {
  const std::size_t blanks = std::min(text.size(), text.find_first_not_of(" \t"));
  text.remove_prefix(blanks);
  return blanks > 0;
}

// Also a number with commas between its thousands.
std::string_view take_number_text(std::string_view& text) {
  const std::string_view whole = text;
  if (!take_number(text)) return {};
  const auto taken = [&](std::string_view rest) {
    return trimmed(whole.substr(0, rest.data() - whole.data()));
  };
  while (text.size() > 3 && text[0] == ',' && is_digit(text[1])) {
    std::string_view rest = text.substr(1);
    if (!take_number(rest) || !number_of(taken(rest))) break;
    text = rest;
  }
  return taken(text);
}

// Takes a part of a pattern that has only words and numbers off the front of the text.
bool take_part(std::string_view& text, std::string_view part, Match& found) {
  for (; !part.empty(); part.remove_prefix(1)) {
    const std::size_t close = part.starts_with('{') ? part.find('}') : kNowhere;
    if (close != kNowhere) {
      const std::string_view number = take_number_text(text);
      if (number.empty()) return false;
      found.values.emplace_back(part.substr(1, close - 1), number);
      part.remove_prefix(close);
    } else if (part[0] == '\n') {
      if (!text.empty()) return false;
    } else if (!(part[0] == ' ' ? take_blanks(text) : take_prefix(text, part.substr(0, 1)))) {
      return false;
    }
  }
  return true;
}

// Takes the text off up to the end of the part's first match, and returns what came before it.
std::optional<std::string_view> take_through(std::string_view& text, std::string_view part,
                                             Match& found) {
  const std::string_view word = part.substr(0, part.find_first_of(" {\n"));
  // A part that starts with a blank or a number is tried at every place, so look for its word
  // first.
  const std::string_view later = trimmed(part);
  if (word.empty() && !has(text, later.substr(0, later.find_first_of(" {\n")))) return std::nullopt;
  const std::size_t values = found.values.size();
  const auto joins = [](char letter) {
    return is_letter(letter) || is_digit(letter) || letter == '_';
  };
  for (std::size_t at = 0; (at = text.find(word, at)) <= text.size(); ++at) {
    if (at > 0 && at < text.size() && joins(text[at - 1]) && joins(text[at])) continue;
    std::string_view rest = text.substr(at);
    if (take_part(rest, part, found)) return std::exchange(text, rest).substr(0, at);
    found.values.resize(values);
  }
  return std::nullopt;
}

// Takes off the pattern up to its next placeholder for text.
std::string_view next_part(std::string_view& pattern) {
  const std::size_t dots = pattern.find("...}");
  const std::string_view part =
      pattern.substr(0, dots == kNowhere ? kNowhere : pattern.rfind('{', dots));
  pattern.remove_prefix(part.size());
  return part;
}

// The pattern is empty, or starts with a placeholder for text.
std::optional<Match> match_rest(std::string_view text, std::string_view pattern, Match found) {
  while (!pattern.empty()) {
    const std::string_view name = pattern.substr(1, pattern.find("...}") - 1);
    pattern.remove_prefix(name.size() + 5);
    const std::string_view part = next_part(pattern);
    const auto skipped = part.empty() ? std::exchange(text, {}) : take_through(text, part, found);
    if (!skipped) return std::nullopt;
    found.values.emplace_back(name, trimmed(*skipped));
  }
  found.rest = text;
  return found;
}

}  // namespace

std::string_view Match::operator[](std::string_view name) const {
  const auto found = std::ranges::find(values, name, &decltype(values)::value_type::first);
  return found != values.end() ? found->second : std::string_view();
}

std::optional<Match> match(std::string_view line, std::string_view pattern) {
  Match found;
  line = line.substr(0, kLongestMatchedLine);
  const std::string_view part = next_part(pattern);
  const auto front = take_through(line, part, found);
  if (!front) return std::nullopt;
  found.front = *front;
  return match_rest(line, pattern, std::move(found));
}

std::optional<Match> match_start(std::string_view line, std::string_view pattern) {
  // Nearly all lines fail at once.
  if (!pattern.starts_with('{') && !line.starts_with(pattern.substr(0, 1))) return std::nullopt;
  Match found;
  line = line.substr(0, kLongestMatchedLine);
  if (!take_part(line, next_part(pattern), found)) return std::nullopt;
  return match_rest(line, pattern, std::move(found));
}

}  // namespace ringfault::readers
