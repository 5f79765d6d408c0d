#include "ringfault/kernels/cpu/simd_targets.hpp"

#include <fmt/core.h>
#include <hwy/targets.h>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cpu {
namespace {

// Asked once, because Highway afterwards reports only a forced target.
const std::vector<std::int64_t>& usable_targets() {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  for (const std::int64_t target : usable_targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

std::string current_simd_target() {
  return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
}

void force_simd_target(std::string_view name) {
  for (const std::int64_t target : usable_targets()) {
    if (lowercase(name) == lowercase(hwy::TargetName(target))) {
      hwy::SetSupportedTargetsForTest(target);
      return;
    }
  }
  throw InputError(fmt::format("RINGFAULT_SIMD: no target \"{}\" on this processor; choose {}",
                               name, listed(simd_targets(), "or")));
}

}  // namespace ringfault::cpu
