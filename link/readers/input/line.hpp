#pragma once

#include "ringfault/link/readers/input/calendar.hpp"

namespace ringfault::readers {

// A line, taken apart as "[time] prefix: label: value".
struct Line {
  static Line of(std::string_view whole, Calendar& calendar);

  std::string_view whole;
  // The line without a time in front, and without a mail's quote marks.
  std::string_view text;
  std::optional<Stamp> stamp;
  // What grep, pdsh or a loop puts in front.
  std::string_view prefix;
  // These three are empty if the line has no colon. The key is the label as key_of gives it.
  std::string_view label;
  std::string key;
  std::string_view value;
};

}  // namespace ringfault::readers
