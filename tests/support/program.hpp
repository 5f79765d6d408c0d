#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

namespace ringfault::test {

struct Outcome {
  int status = 0;
  std::string out, err;
};

// A path in the build folder, such as "plugins". The folder is found from the running test program,
// which lies in its tests/, so that the GPU kit can carry both to another machine.
std::string built_file(const std::string& name);

// Runs the built program. `launcher` is shell text to put before it.
Outcome run_program(const std::vector<std::string>& words, const std::string& launcher = "");

// What a command that must succeed prints with --json.
nlohmann::json json_of(std::vector<std::string> words);

// A path in ../shared, or empty if it is not there.
std::string shared_file(const std::string& name);

// `ringfault run` on the tiny model, with these further words.
Outcome run_tiny_program(const std::vector<std::string>& words, const std::string& launcher = "");

}  // namespace ringfault::test
