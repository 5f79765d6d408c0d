#include <gmock/gmock.h>

#include "faulty_backend.hpp"
#include "ringfault/core/plugin.hpp"
#include "ringfault/kernels/selftest/bandwidth.hpp"
#include "ringfault/kernels/selftest/new_node.hpp"
#include "ringfault/kernels/selftest/selftest.hpp"
#include "ringfault/kernels/selftest/soak.hpp"

namespace ringfault::test {
namespace {

// Past both periods of the soak's factors.
constexpr std::int64_t kSoakSize = 264;

// The products for which `errs` holds leave out their last term.
Execute drop_a_term_if(std::function<bool(const op::MatMul&)> errs) {
  return [errs = std::move(errs)](Device& sound, Operation operation) {
    auto* product = std::get_if<op::MatMul>(&operation);
    if (product != nullptr && errs(*product) && product->depth > 1) --product->depth;
    sound.run(operation);
  };
}

template <class Skipped>
void skip_every(Device& sound, const Operation& operation) {
  if (!std::holds_alternative<Skipped>(operation)) sound.run(operation);
}

std::vector<std::string> failed_cases(const Backend& backend) {
  return selftest::merged("", selftest::Reference().compare(backend)).failures;
}

TEST(BadDevice, OneThatErrsNowAndThenFailsTheCasesAndTheSoak) {
  const FaultyBackend backend(
      drop_a_term_if([count = 0](const op::MatMul&) mutable { return ++count % 3 == 2; }));
  EXPECT_THAT(failed_cases(backend), testing::AllOf(testing::Not(testing::IsEmpty()),
                                                    testing::Each(testing::StartsWith("matmul"))));
  const selftest::Soak soak = selftest::soak(backend, 16, Duration(0.01));
  EXPECT_EQ(soak.wrong_elements, 0);
  EXPECT_EQ(soak.mismatches, (soak.repeats + 2) / 3);
}

TEST(BadDevice, OneThatErrsAtOneAlignmentFailsJustThoseCases) {
  for (const bool aligned : {true, false}) {
    const FaultyBackend backend(drop_a_term_if([&](const op::MatMul& product) {
      return (static_cast<std::uintptr_t>(product.a.address) % 16 == 0) == aligned;
    }));
    EXPECT_THAT(failed_cases(backend),
                testing::AllOf(testing::Not(testing::IsEmpty()),
                               testing::Each(testing::HasSubstr(aligned ? " aligned" : " unal"))));
    EXPECT_EQ(selftest::soak(backend, 16, Duration(0)).passed(), !aligned);
  }
}

TEST(BadDevice, KernelsThatDoNothingFailTheSoak) {
  for (const Math math : {Math::exact, Math::fast}) {
    const auto soak = [&](const Execute& execute) {
      return selftest::soak(FaultyBackend(execute, math), kSoakSize, Duration(0));
    };
    EXPECT_TRUE(soak(skip_every<op::Gelu>).passed());
    EXPECT_EQ(soak([](Device&, const Operation&) {}).wrong_elements, kSoakSize * kSoakSize);
    EXPECT_FALSE(soak(skip_every<op::MatMul>).passed());
    EXPECT_FALSE(soak(skip_every<op::Fingerprint>).passed());
  }
}

TEST(BadDevice, OneElementThatIsAlwaysWrongInLargeProductsFailsOnlyTheSoak) {
  const Execute zero_the_last = [](Device& sound, const Operation& operation) {
    sound.run(operation);
    const auto* product = std::get_if<op::MatMul>(&operation);
    if (product == nullptr || product->out.count < kSoakSize * kSoakSize) return;
    sound.run(op::Zero{product->out.slice(product->out.count - 1, 1)});
  };
  for (const Math math : {Math::exact, Math::fast}) {
    const FaultyBackend backend(zero_the_last, math);
    EXPECT_THAT(failed_cases(backend), testing::IsEmpty());
    const selftest::Soak soak = selftest::soak(backend, kSoakSize, Duration(0));
    EXPECT_EQ(soak.wrong_elements, 1);
    EXPECT_EQ(soak.mismatches, 0);
    EXPECT_FALSE(soak.passed());
  }
}

TEST(BadDevice, APassThatDoesNothingGetsNoBandwidth) {
  EXPECT_GT(selftest::measure_bandwidth(FaultyBackend(skip_every<op::Gelu>), 2).summarize, 0);
  EXPECT_THROW(selftest::measure_bandwidth(FaultyBackend(skip_every<op::Fingerprint>), 2),
               RunError);
  EXPECT_THROW(selftest::measure_bandwidth(FaultyBackend(skip_every<op::Summarize>), 2), RunError);
}

TEST(BadDevice, ANewNodeIsTestedOnEachOfItsGpus) {
  FaultyBackend backend(skip_every<op::Gelu>);
  backend.use_only(0);
  EXPECT_EQ(selftest::failure_of_any_piece(backend), "gelu gives wrong results on the second");
}

TEST(Soak, QueuesManyProductsForEachDownload) {
  const FaultyBackend backend(skip_every<op::Gelu>);
  const selftest::Soak soak = selftest::soak(backend, 16, Duration(1));
  EXPECT_GT(soak.repeats, 10 * backend.downloads());
}

TEST(Soak, AndTheCasesCallCublasWithAlignedMatrices) {
  const auto fast = open_backend(BackendKind::cuda_emulated, Math::fast);
  const auto aligned_calls =
      plugin_function<std::int64_t()>("cuda_emulated", "ringfault_aligned_cublas_calls");
  const std::int64_t at_start = aligned_calls();
  const selftest::Soak soak = selftest::soak(*fast, 64, Duration(0));
  EXPECT_TRUE(soak.passed());
  EXPECT_EQ(aligned_calls() - at_start, 1 + soak.repeats);

  const std::int64_t after_soak = aligned_calls();
  EXPECT_THAT(failed_cases(*fast), testing::IsEmpty());
  // One shape alone gives 24: three layouts, two precisions, two kinds of values, and each twice.
  EXPECT_GE(aligned_calls() - after_soak, 24);
}

}  // namespace
}  // namespace ringfault::test
