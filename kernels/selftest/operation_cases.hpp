#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ringfault/kernels/selftest/workbench.hpp"

namespace ringfault::selftest {

struct OperationCase {
  std::string operation;
  std::string detail;
  std::function<void(Workbench&)> run;

  std::vector<std::string> results(const Backend& backend, Values values,
                                   Alignment alignment = Alignment::unaligned) const {
    Workbench bench(backend, values, alignment);
    run(bench);
    return bench.results();
  }
};

// Every operation, in both precisions, at sizes on either side of each vector, tile and block.
std::vector<OperationCase> operation_cases();

}  // namespace ringfault::selftest
