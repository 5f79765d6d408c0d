#pragma once

#include <string>
#include <vector>

#include "ringfault/core/exit_status.hpp"

namespace ringfault {

// One scenario of several.
struct CaseResult {
  static constexpr const char* kExpectsNothing = "it has no [expect] table";

  std::string path;
  ExitStatus status = ExitStatus::ran;
  // One line on what happened.
  std::string summary;
  // Unmet expectations, or else why it did not run.
  std::vector<std::string> problems;
  // Why it is no test, if it is none.
  std::string untested;
  std::string url;
  // What `run --json` gives for it alone; empty if it did not run.
  std::string json;
  double seconds = 0;

  // "ok", "ran", "failed" or "error".
  const char* outcome() const {
    if (status == ExitStatus::ran) return untested.empty() ? "ok" : "ran";
    return status == ExitStatus::failed ? "failed" : "error";
  }
};

}  // namespace ringfault
