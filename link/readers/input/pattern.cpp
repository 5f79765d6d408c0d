#include "ringfault/link/readers/input/pattern.hpp"

#include <algorithm>
#include <utility>

#include "ringfault/core/text.hpp"

namespace ringfault::readers {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
// The search takes quadratic time at worst, so it reads only this much of a line.
constexpr std::size_t kLongestMatchedLine = 4000;

// Takes a part of a pattern that has only words and numbers off the front of the text.
bool take_part(std::string_view& text, std::string_view part, Match& found) {
  for (; !part.empty(); part.remove_prefix(1)) {
    const std::size_t close = part.starts_with('{') ? part.find('}') : kNowhere;
    if (close != kNowhere) {
      const char* begin = text.data();
      if (!take_number(text)) return false;
      found.values.emplace_back(part.substr(1, close - 1), trimmed({begin, text.data()}));
      part.remove_prefix(close);
    } else if (part.front() == ' ') {
      text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
    } else if (!take_prefix(text, part.substr(0, 1))) {
      return false;
    }
  }
  return true;
}

// Takes the text off up to the end of the part's first match, and returns what came before it.
std::optional<std::string_view> take_through(std::string_view& text, std::string_view part,
                                             Match& found) {
  const std::string_view word = part.substr(0, part.find_first_of(" {"));
  const std::size_t values = found.values.size();
  const auto joins = [](char letter) {
    return is_letter(letter) || is_digit(letter) || letter == '_';
  };
  for (std::size_t at = 0; (at = text.find(word, at)) < text.size(); ++at) {
    if (at > 0 && joins(text[at - 1]) && joins(text[at])) continue;
    std::string_view rest = text.substr(at);
    if (take_part(rest, part, found)) return std::exchange(text, rest).substr(0, at);
    found.values.resize(values);
  }
  return std::nullopt;
}

}  // namespace

std::string_view Match::operator[](std::string_view name) const {
  const auto found = std::ranges::find(values, name, &decltype(values)::value_type::first);
  return found != values.end() ? found->second : std::string_view();
}

std::optional<Match> match(std::string_view line, std::string_view pattern) {
  Match found;
  line = line.substr(0, kLongestMatchedLine);
  // The name of the text that lies before the next part. The first part has none.
  std::optional<std::string_view> name;
  while (true) {
    const std::size_t dots = pattern.find("...}");
    const std::size_t open = dots == kNowhere ? kNowhere : pattern.rfind('{', dots);
    const std::string_view part = pattern.substr(0, open);
    const auto skipped = !part.empty()      ? take_through(line, part, found)
                         : open == kNowhere ? line
                                            : std::string_view();
    if (!skipped) return std::nullopt;
    if (name) {
      found.values.emplace_back(*name, trimmed(*skipped));
    } else {
      found.front = *skipped;
    }
    if (open == kNowhere) return found;
    name = pattern.substr(open + 1, dots - open - 1);
    pattern.remove_prefix(dots + 4);
  }
}

}  // namespace ringfault::readers
