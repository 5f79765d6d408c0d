#pragma once

#include <string>
#include <vector>

#include "ringfault/core/error.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault {

// A program, looked for on PATH, and its arguments. No shell ever sees them.
using CommandLine = std::vector<std::string>;

class ProgramMissing : public RunError {
 public:
  using RunError::RunError;
};

// The program was killed, and may have done any part of its work.
class ProgramTimedOut : public RunError {
 public:
  using RunError::RunError;
};

struct ProgramOutput {
  // As a shell gives it: 128 and the signal, if one ended it.
  int status = 0;
  std::string out, err;

  // One line on why `command` failed, in its own words.
  std::string complaint(const CommandLine& command) const;
};

// Runs it without input. At the deadline it is killed, with whatever it has started.
ProgramOutput run_subprocess(const CommandLine& command, Duration deadline);

// Its standard output. A status other than 0 is a RunError.
std::string output_of(const CommandLine& command, Duration deadline);

// For people, who can paste it into a shell.
std::string shell_quoted(const CommandLine& command);

}  // namespace ringfault
