#pragma once

#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {

// Where a pattern was found in a line, and what its placeholders stand for.
struct Match {
  // Empty if the pattern has no placeholder of this name.
  std::string_view operator[](std::string_view name) const;

  // The text before the pattern.
  std::string_view front;
  std::vector<std::pair<std::string_view, std::string_view>> values;
};

// Finds a pattern such as "step {step}{...}took {seconds} s" in a line, starting at a word.
// "{name}" stands for a number. "{name...}" stands for any text up to what follows it in the
// pattern, or to the end of the line. A space stands for any number of blanks, also for none.
std::optional<Match> match(std::string_view line, std::string_view pattern);

}  // namespace ringfault::readers
