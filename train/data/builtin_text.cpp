#include "ringfault/train/data/builtin_text.hpp"

#include <array>
#include <string_view>

#include "ringfault/core/random.hpp"

namespace ringfault {
namespace {

constexpr std::size_t kTextBytes = 256 << 10;

// In a pattern, these signs stand for a word: @ noun, % adjective, & verb, $ place, # number.
constexpr std::array kPatterns{"The % @ & the @ $. ",
                               "A @ & # % lamps, and the @ waits $. ",
                               "Who & the % @? ",
                               "When the @ & a @, every % @ sleeps $. ",
                               "On day #, the @ & the % @.\n",
                               "\"No @ & my @,\" says the % @.\n",
                               "It is % $, but the @ still & the @. "};
constexpr std::array kNouns{"keeper", "ferry",  "heron",   "miller", "clock",    "bridge",
                            "weaver", "fox",    "lantern", "pilot",  "orchard",  "bell",
                            "mason",  "kettle", "sailor",  "map",    "gardener", "wheel"};
constexpr std::array kAdjectives{"quiet",  "broken", "yellow", "patient", "narrow", "distant",
                                 "frozen", "quick",  "humble", "dusty",   "bright", "crooked"};
constexpr std::array kVerbs{"follows", "mends", "counts",  "watches", "carries", "finds",
                            "paints",  "hides", "answers", "weighs",  "greets",  "forgets"};
constexpr std::array kPlaces{"by the river",   "under the hill",  "at the market",
                             "in the harbour", "behind the gate", "on the old road",
                             "near the tower"};

}  // namespace

std::string builtin_text(std::uint64_t seed) {
  const RandomStream random(seed, Purpose::builtin_text);
  std::int64_t draws = 0;
  const auto below = [&](std::int64_t bound) { return random.below(bound, {.index = draws++}); };
  const auto one_of = [&](const auto& words) { return words[below(std::ssize(words))]; };
  std::string text;
  while (text.size() < kTextBytes) {
    for (const char sign : std::string_view(one_of(kPatterns))) {
      switch (sign) {
        case '@':
          text += one_of(kNouns);
          break;
        case '%':
          text += one_of(kAdjectives);
          break;
        case '&':
          text += one_of(kVerbs);
          break;
        case '$':
          text += one_of(kPlaces);
          break;
        case '#':
          text += std::to_string(2 + below(98));
          break;
        default:
          text += sign;
      }
    }
  }
  text.resize(kTextBytes);
  return text;
}

}  // namespace ringfault
