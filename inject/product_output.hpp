#pragma once

#include "ringfault/kernels/device.hpp"

namespace ringfault {

// Calls `change`, which alters what an operation has just written. If that operation is a `product`
// that took sums of its accumulators, the sums move with the output, since a GPU that miscalculates
// has the wrong values in its accumulators too.
void change_output(Device& device, const op::MatMul* product, FunctionRef<void()> change);

}  // namespace ringfault
