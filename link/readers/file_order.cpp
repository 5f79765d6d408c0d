#include <algorithm>
#include <numeric>

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/input/tokens.hpp"
#include "ringfault/link/readers/places.hpp"

namespace ringfault::readers {
namespace {

// A path, parted into what says when it was written and the rest.
struct Turn {
  explicit Turn(const std::filesystem::path& path) {
    const std::string text = lowercase(path.string());
    for (auto next = text.begin(); next != text.end();) {
      const bool digits = is_digit(*next);
      const auto end = std::find_if_not(next, text.end(), digits ? is_digit : is_letter);
      const std::string_view word(next, end);
      next = word.empty() ? next + 1 : end;
      const int late = is_one_of(word, kLateWords) ? 1 : is_one_of(word, kEarlyWords) ? -1 : 0;
      lateness += late;
      if (digits || late != 0) {
        marks.push_back(digits ? number_of(word).value_or(0) : late);
      } else {
        rest += word;
      }
    }
    // So that a name without a word lies between "before" and "after".
    marks.push_back(0);
  }

  std::string rest;
  std::vector<double> marks;
  int lateness = 0;
};

}  // namespace

std::vector<std::filesystem::path> in_order_of_time(
    const std::vector<std::filesystem::path>& files) {
  const std::vector<Turn> turns(files.begin(), files.end());
  std::vector<std::size_t> order(files.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t file) { return turns[file].lateness > 0; });
  // Files whose names differ only in their marks change places among themselves.
  std::map<std::string_view, std::multimap<std::vector<double>, std::size_t>> alike;
  for (const std::size_t file : order) alike[turns[file].rest].emplace(turns[file].marks, file);
  std::vector<std::filesystem::path> result;
  result.reserve(files.size());
  for (const std::size_t file : order) {
    auto& waiting = alike[turns[file].rest];
    result.push_back(files[waiting.begin()->second]);
    waiting.erase(waiting.begin());
  }
  return result;
}

}  // namespace ringfault::readers
