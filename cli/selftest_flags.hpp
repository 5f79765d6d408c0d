#pragma once

#include "ringfault/cli/arguments.hpp"

// The flags that `selftest` takes, and that `node admit` passes on to it.
namespace ringfault::cli {

struct SelftestFlags {
  int gpus = 0;
  // "cublas" and "nccl".
  std::vector<std::string> without;
};

void add_selftest_flags(Arguments& arguments);
SelftestFlags read_selftest_flags(const Arguments& arguments);

}  // namespace ringfault::cli
