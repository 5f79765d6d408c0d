#include "ringfault/core/error.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>

namespace ringfault {

void abort_on_broken_invariant(const char* claim, const char* file, int line) {
  fmt::print(stderr, "ringfault: internal error at {}:{}: expected that {}\n", file, line, claim);
  std::abort();
}

}  // namespace ringfault
