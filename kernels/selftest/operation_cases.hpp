#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ringfault/kernels/selftest/test_device.hpp"

namespace ringfault::selftest {

struct OperationCase {
  std::string operation;
  std::string detail;
  std::function<void(TestDevice&)> run;

  std::vector<std::string> results(const Backend& backend, Values values,
                                   Alignment alignment = Alignment::unaligned) const {
    TestDevice test(backend, values, alignment);
    run(test);
    return test.results();
  }
};

// Every operation, in both precisions, at sizes on either side of each vector, tile and block.
std::vector<OperationCase> operation_cases();

}  // namespace ringfault::selftest
