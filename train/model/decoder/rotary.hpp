#pragma once

#include <vector>

#include "ringfault/train/model/shape.hpp"

namespace ringfault {

// The `angles` of op::Rotary: for each position, the cosines and then the sines.
std::vector<float> rotary_angles(const ModelShape& shape);

}  // namespace ringfault
