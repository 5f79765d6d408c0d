#pragma once

#include "ringfault/inject/corruption.hpp"

// The kinds that give an element a value that is computed from the tensor's.
namespace ringfault {

std::shared_ptr<const Corruption> read_scale(const CorruptionContext& context);
std::shared_ptr<const Corruption> read_add(const CorruptionContext& context);
std::shared_ptr<const Corruption> read_clamp(const CorruptionContext& context);
std::shared_ptr<const Corruption> read_shift(const CorruptionContext& context);
std::shared_ptr<const Corruption> read_narrow(const CorruptionContext& context);

}  // namespace ringfault
