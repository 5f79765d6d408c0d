#pragma once

#include <span>
#include <vector>

#include "ringfault/inject/corruption.hpp"

// A fault's elements on the host, for the kinds that compute new values from old ones.
namespace ringfault {

std::vector<float> read_elements(Device& device, Tensor tensor, Elements elements);

// Each is rounded to the tensor's type.
void write_elements(Device& device, Tensor tensor, Elements elements, std::span<const float> values,
                    Corruption::Log log);

// Element i becomes (bits & keep) ^ pattern(i), on the device.
void corrupt_elements(Device& device, Tensor tensor, Elements elements, std::uint32_t keep,
                      FunctionRef<std::uint32_t(std::int64_t)> pattern, Corruption::Log log);

}  // namespace ringfault
