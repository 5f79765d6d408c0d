#pragma once

#include <functional>

#include "ringfault/core/output_file.hpp"
#include "ringfault/testing/suite/case_result.hpp"

namespace ringfault {

struct CaseOptions {
  // As for --set.
  std::vector<std::string> changes;
  int threads = 1;
  Overwrite overwrite = Overwrite::refuse;
  // Is told of each note, perhaps on another thread.
  std::function<void(const std::string&)> note;
  // Is called after each step, and throws to end the whole suite.
  std::function<void()> check_interrupt;
};

// A scenario that is wrong or cannot run is a result like any other.
CaseResult run_case(const std::string& path, const CaseOptions& options);

}  // namespace ringfault
