#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "ringfault/kernels/cpu/simd_targets.hpp"
#include "ringfault/kernels/selftest/operation_cases.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using namespace selftest;

TEST(Simd, EveryOperationGivesTheSameBitsOnEveryTarget) {
  const std::vector<std::string> targets = cpu::simd_targets();
  if (targets.size() < 2) GTEST_SKIP() << "this processor has one SIMD target";
  const auto backend = cpu::make_backend();
  for (const OperationCase& test_case : operation_cases()) {
    for (const Values values : {Values::ordinary, Values::hostile}) {
      std::vector<std::string> first;
      // The best target comes last, and so stays in force.
      for (auto target = targets.rbegin(); target != targets.rend(); ++target) {
        cpu::force_simd_target(*target);
        ASSERT_EQ(cpu::current_simd_target(), *target);
        const std::vector<std::string> results = test_case.results(*backend, values);
        if (first.empty()) first = results;
        EXPECT_TRUE(results == first) << test_case.operation << " " << test_case.detail << " on "
                                      << *target << (values == Values::hostile ? ", hostile" : "");
      }
    }
  }
}

}  // namespace
}  // namespace ringfault::test
