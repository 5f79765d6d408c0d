#pragma once

#include "ringfault/core/number_formats.hpp"

namespace ringfault {

// op::Corrupt for one element; `log` has room for two floats.
template <class Stored>
RINGFAULT_PORTABLE void corrupt_element(Stored& element, std::uint32_t keep, std::uint32_t pattern,
                                        float* log) {
  constexpr std::uint32_t kStoredBits = sizeof(Stored) == 2 ? 0xFFFF0000U : 0xFFFFFFFFU;
  log[0] = canonical(widen(element));
  log[1] = canonical(float_of(((bits_of(log[0]) & keep) ^ pattern) & kStoredBits));
  element = narrow<Stored>(log[1]);
}

}  // namespace ringfault
