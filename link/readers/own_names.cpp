#include "ringfault/link/readers/own_names.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/scenario/document.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/error_words.hpp"
#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {
namespace {

std::string checked_patterns(const Table& entry, const char* key) {
  constexpr std::string_view kPlaceholders =
      "step seconds milliseconds steps_per_second loss grad_norm epoch steps_in_epoch ...";
  const std::string text = entry.text(key, "");
  for (std::string_view pattern : parts_of(text, "\n")) {
    if (trimmed(pattern).starts_with('{'))
      entry.fail(key, "a pattern must start with some of the line's own text");
    for (std::size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
      pattern.remove_prefix(open + 1);
      const std::string_view name = pattern.substr(0, pattern.find('}'));
      if (name.size() == pattern.size() || !is_one_of(name, kPlaceholders))
        entry.fail(key, fmt::format("'{{{}}}' is no placeholder; there are: {}", name.substr(0, 40),
                                    kPlaceholders));
    }
  }
  return text;
}

}  // namespace

OwnNames OwnNames::load(const std::filesystem::path& path) {
  Document document = Document::load(path);
  OwnNames names;
  for (const Table& entry : document.root().tables("counters")) {
    const std::string name = entry.text("name", ""), means = entry.text("means", "");
    auto meaning = readers::metric_of(key_of(means));
    if (key_of(name).empty()) entry.fail("name", "must be the counter's name");
    if (!meaning && means != "nothing")
      entry.fail("means", "must be a known name, such as \"crc_errors\", or \"nothing\"");
    if (names.has(key_of(name))) entry.fail("name", "is given twice");
    // The user's names count before the known ones, and the first before the others.
    if (meaning) meaning->choice = static_cast<int>(names.meanings_.size()) - 1'000'000;
    names.meanings_[key_of(name)] = names.meanings_[words_in(name)] = meaning;
  }
  for (const Table& entry : document.root().tables("steps")) {
    const StepPatterns& patterns =
        names.steps_.emplace_back(StepPatterns{.name = "own steps",
                                               .line = checked_patterns(entry, "line"),
                                               .below = checked_patterns(entry, "below"),
                                               .is_own = true});
    if (trimmed(patterns.line).empty() || !readers::has(patterns.line + patterns.below, "{step}"))
      entry.fail("line", "must be a pattern with {step}, as in \"step {step}: {seconds} s\"");
  }
  document.refuse_unknown_keys();
  return names;
}

std::optional<MetricInfo> OwnNames::metric_of(std::string_view key) const {
  const auto found = meanings_.find(key);
  if (found == meanings_.end()) return readers::metric_of(key);
  std::optional<MetricInfo> meaning = found->second;
  if (meaning && meaning->counts()) meaning->name = found->first;
  return meaning;
}

}  // namespace ringfault::readers
