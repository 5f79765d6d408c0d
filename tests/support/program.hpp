#pragma once

#include <string>
#include <vector>

namespace ringfault::test {

struct Outcome {
  int status = 0;
  std::string out, err;
};

// Runs the built program. `launcher` is shell text to put before it.
Outcome run_program(const std::vector<std::string>& words, const std::string& launcher = "");

// `ringfault run` on the tiny model, with these further words.
Outcome run_tiny_program(const std::vector<std::string>& words, const std::string& launcher = "");

}  // namespace ringfault::test
