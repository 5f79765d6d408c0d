#pragma once

#include "ringfault/inject/corruption.hpp"

// The kinds that keep some bits of an element and set or flip the others.
namespace ringfault {

std::shared_ptr<const Corruption> read_flip(const CorruptionContext& context);
std::shared_ptr<const Corruption> read_stuck(const CorruptionContext& context);
std::shared_ptr<const Corruption> read_zero(const CorruptionContext& context);
std::shared_ptr<const Corruption> read_random(const CorruptionContext& context);
std::shared_ptr<const Corruption> read_nan(const CorruptionContext& context);
std::shared_ptr<const Corruption> read_inf(const CorruptionContext& context);
std::shared_ptr<const Corruption> read_set(const CorruptionContext& context);

}  // namespace ringfault
