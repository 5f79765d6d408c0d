#include "ringfault/cli/selftest_flags.hpp"

#include "ringfault/core/text.hpp"

namespace ringfault::cli {

void add_selftest_flags(Arguments& arguments) {
  arguments.add_option("gpus", "N", "fail if fewer than N GPUs were tested");
  arguments.add_repeated("without", "LIBRARY",
                         "leave out the tests of cublas or of nccl; may be repeated");
}

SelftestFlags read_selftest_flags(const Arguments& arguments) {
  SelftestFlags flags{static_cast<int>(arguments.whole_number("gpus", {0, 1024}).value_or(0))};
  for (const std::string& word : arguments.texts("without")) {
    const std::string& library = flags.without.emplace_back(lowercase(word));
    if (library != "cublas" && library != "nccl") {
      arguments.fail("--without must be cublas or nccl, not '" + word + "'");
    }
  }
  return flags;
}

}  // namespace ringfault::cli
