#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "ringfault/core/ids.hpp"

namespace ringfault {

struct DefaultCheck {
  const char* name;
  Step every;
};

// The checks of a scenario without [checks]. `thresholds` and `config` never advise to drop one.
inline constexpr std::array kDefaultChecks{DefaultCheck{"nonfinite", 1}, DefaultCheck{"replay", 10},
                                           DefaultCheck{"fingerprint", 10}};

// Nothing for a check that is not one of those.
inline std::optional<Step> default_interval(std::string_view check) {
  const auto* found = std::ranges::find_if(
      kDefaultChecks, [&](const DefaultCheck& usual) { return check == usual.name; });
  return found == kDefaultChecks.end() ? std::nullopt : std::optional(found->every);
}

// Whether the check asks other nodes before its alarm counts, and clears the alarm if they agree.
inline bool clears_its_alarms(std::string_view check) {
  return check == "norm" || check == "loss" || check == "megatron" || check == "update";
}

}  // namespace ringfault
