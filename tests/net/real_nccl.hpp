#pragma once

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "support/launch.hpp"

namespace ringfault::test {

// For tests on the real libnccl, over loopback. They run on the GPU where there is one. Elsewhere
// they run on the emulator over cuda_stand_in/, and are skipped without the NCCL that it knows.
class RealNccl : public testing::Test {
 protected:
  void SetUp() override;

  bool on_gpu() const { return device_ == "cuda"; }

  // Shell text that gives the library, and the stand-in if needed, to one process.
  std::string exports() const;
  // Shell text that starts that many such processes, each of which NCCL takes for a host of its
  // own. `each` is shell text that runs first in every process.
  std::string launcher(const std::string& each = "", int processes = 4) const;
  // Does the same for this process, which can have only one NCCL. That suits ctest, which runs each
  // test in a process of its own.
  void load_here() const;

  // The tiny model, on three nodes and a spare, for four steps, with these further `--set` changes.
  std::vector<std::string> job(const std::vector<std::string>& changes = {}) const;
  // Runs that job over NCCL, and returns its outcome with --json.
  Outcome run(const std::vector<std::string>& changes = {}, const std::string& each = "") const;
  // Its result in one process on the CPU.
  nlohmann::json run_alone(const std::vector<std::string>& changes = {}) const;

  // A change that makes rank 0's GPU bad in step 3, so that the spare steps in.
  static constexpr const char* kBadGpu =
      "faults=[{rank=0, step=3, kind='nan', lifetime='permanent'}]";

  Scratch scratch_;
  std::string device_, library_, version_;
};

}  // namespace ringfault::test
