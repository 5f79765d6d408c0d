#pragma once

#include "ringfault/cli/arguments.hpp"
#include "ringfault/testing/suite/case_result.hpp"

// A scenario that is simulated, recorded and handed to the link doctor, which sees only the
// recording. Its [doctor] table holds the doctor's thresholds, and may be empty. With a [control]
// table it is run again without its defects, and the doctor must then find nothing.
namespace ringfault::cli {

inline bool is_link_case(Document& scenario) {
  return scenario.root().has("doctor");
}

// Fills in `outcome`, all but its status and time, and returns the doctor's screen. Prints only
// notes.
std::string run_link_case(Document& scenario, CaseResult& outcome);

// As the only scenario of `run`.
ExitStatus run_lone_link_case(Document& scenario, const Arguments& arguments);

}  // namespace ringfault::cli
