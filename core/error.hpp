#pragma once

#include <stdexcept>

namespace ringfault {

// The user's input is wrong: exit status 2. The message names the file, the place and the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The input is fine, but the job could not run: exit status 3.
class RunError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void abort_on_broken_invariant(const char* claim, const char* file, int line);

// Aborts in release builds too: going on could print a plausible wrong number.
inline void invariant(bool holds, const char* claim, const char* file = __builtin_FILE(),
                      int line = __builtin_LINE()) {
  if (!holds) abort_on_broken_invariant(claim, file, line);
}

}  // namespace ringfault
