#include "ringfault/link/readers/input/line.hpp"

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/input/tokens.hpp"
#include "ringfault/link/readers/places.hpp"

namespace ringfault::readers {
namespace {

std::string_view unquoted(std::string_view text) {
  text = trimmed(text);
  if (text.ends_with(',')) text.remove_suffix(1);
  return text.size() > 1 && text.starts_with('"') && text.ends_with('"')
             ? trimmed(text.substr(1, text.size() - 2))
             : text;
}

// The last colon outside brackets and quotes.
std::size_t last_colon(std::string_view text) {
  std::size_t colon = std::string_view::npos;
  bool bracketed = false, quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '[' || text[i] == ']') bracketed = text[i] == '[';
    if (text[i] == '"') quoted = !quoted;
    if (text[i] == ':' && !bracketed && !quoted) colon = i;
  }
  return colon;
}

}  // namespace

Line Line::of(std::string_view whole, Calendar& calendar) {
  Line line{.whole = whole, .text = trimmed(whole)};
  while (take_prefix(line.text, ">")) line.text = trimmed(line.text);
  const std::size_t bracket = line.text.starts_with('[') ? 1 : 0;
  if (const auto found = calendar.at_start(line.text.substr(bracket));
      found &&
      (found->has_time_of_day || (found->end == line.text.size() && !index_of(line.text)))) {
    line.stamp = {Clock::utc, found->time};
    line.text.remove_prefix(
        std::min(line.text.size(), line.text.find_first_not_of("]:, \t", bracket + found->end)));
  }
  const std::size_t colon = last_colon(line.text);
  if (colon == std::string_view::npos) return line;
  line.value = unquoted(line.text.substr(colon + 1));
  std::string_view label = line.text.substr(0, colon);
  std::size_t start = last_colon(label) + 1;
  label = trimmed(label.substr(start));
  // A device in front, or the number that grep gives a line of context.
  const std::string_view first = label.substr(0, label.find_first_of(" \t-"));
  if (first.size() < label.size() && (is_device(first) || index_of(first))) {
    start = first.data() + first.size() - line.text.data();
    label.remove_prefix(first.size());
  }
  line.prefix = line.text.substr(0, start);
  line.label = trimmed(label);
  line.key = key_of(label);
  return line;
}

}  // namespace ringfault::readers
