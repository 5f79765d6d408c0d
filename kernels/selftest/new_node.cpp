#include "ringfault/kernels/selftest/new_node.hpp"

#include <fmt/core.h>

#include "ringfault/kernels/selftest/expected_gpus.hpp"
#include "ringfault/kernels/selftest/selftest.hpp"

namespace ringfault::selftest {

std::string failure_of_piece(const Backend& backend) {
  for (const OperationResult& result : Reference().compare(backend)) {
    if (!result.failures.empty()) return result.operation + " gives wrong results";
  }
  return "";
}

std::string failure_of_any_piece(Backend& backend) {
  int piece = 0;
  for (const std::string& hardware : backend.hardware()) {
    backend.use_only(piece++);
    const std::string failure = failure_of_piece(backend);
    if (!failure.empty()) return fmt::format("{} on {}", failure, hardware);
  }
  return "";
}

std::string failure_to_use_gpus(const Backend& backend) {
  GpuSigns signs = read_gpu_signs();
  signs.driver = ask_driver();
  const ExpectedGpus expected = expected_gpus(signs);
  const std::int64_t usable = backend.name() == "cuda" ? std::ssize(backend.hardware()) : 0;
  if (usable >= expected.count) return "";
  return fmt::format("{}, and the job can use {}", expected.reason, usable);
}

}  // namespace ringfault::selftest
