#pragma once

#include <memory>

#include "ringfault/kernels/backend.hpp"

namespace ringfault::cpu {

std::unique_ptr<Backend> make_backend();

}  // namespace ringfault::cpu
