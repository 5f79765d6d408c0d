#include "ringfault/link/readers/formats/tools/labelled_counts.hpp"

#include "ringfault/core/text.hpp"

namespace ringfault::readers {

std::vector<std::pair<std::string_view, std::string_view>> labelled_counts(std::string_view text) {
  std::vector<std::pair<std::string_view, std::string_view>> pairs;
  const Words words = parts_of(text.substr(0, 1000), " \t<>");
  const auto bare = [](std::string_view word) {
    return word.substr(0, word.find_last_not_of(",:") + 1);
  };
  const auto is_value = [&](std::string_view word) {
    return number_of(bare(word)) || is_one_of(lowercase(bare(word)), "true on");
  };
  const bool values_first = !words.empty() && number_of(words.front());
  for (std::size_t first = 0, end = 1; first < words.size(); first = end++) {
    if (is_value(words[first])) continue;
    // A label ends at a value, a comma or two blanks.
    while (end < words.size() && !is_value(words[end]) && !words[end - 1].ends_with(',') &&
           (words[end] == ":" || words[end].begin() - words[end - 1].end() == 1))
      ++end;
    const std::size_t value = values_first ? first - 1 : end;
    if (value < words.size() && is_value(words[value]))
      pairs.emplace_back(trimmed(bare({words[first].begin(), words[end - 1].end()})),
                         bare(words[value]));
  }
  return pairs;
}

}  // namespace ringfault::readers
