#pragma once

#include "ringfault/link/readers/input/tokens.hpp"

// A pattern is a line's text with placeholders, as in "step {step}{...}took {seconds} s". "{name}"
// stands for a number. "{name...}" stands for any text up to what follows it in the pattern, or to
// the end of the line. A space stands for one blank or more, and "\n" for the line's end.
namespace ringfault::readers {

struct Match {
  // What a placeholder stands for. Empty if the pattern has no placeholder of this name.
  std::string_view operator[](std::string_view name) const;

  // The text before and behind the pattern.
  std::string_view front, rest;
  std::vector<std::pair<std::string_view, std::string_view>> values;
};

// Finds the pattern anywhere in the line, but not from the middle of a word.
std::optional<Match> match(std::string_view line, std::string_view pattern);
std::optional<Match> match_start(std::string_view line, std::string_view pattern);

}  // namespace ringfault::readers
