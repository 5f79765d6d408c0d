#include "ringfault/core/fingerprint.hpp"

#include <set>

#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "ringfault/kernels/selftest/test_device.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using namespace selftest;

std::uint64_t fingerprint_of(const std::vector<float>& values) {
  const auto backend = cpu::make_backend();
  TestDevice test(*backend, Values::ordinary);
  const Tensor input = test.holding(values);
  const Tensor alone = test.output(DType::byte, 8);
  const Tensor fused = test.output(DType::byte, sizeof(Summary));
  test.device().run(op::Fingerprint{input, alone});
  test.device().run(op::Summarize{input, fused});
  const auto value = test.device().read<std::uint64_t>(alone);
  EXPECT_EQ(test.device().read<Summary>(fused).fingerprint, value);
  return value;
}

TEST(Fingerprint, DependsOnPositionAndLength) {
  const std::vector<std::vector<float>> tensors{{},
                                                {0},
                                                {0, 0},
                                                {0, 0, 0},
                                                {-0.0F},
                                                {1, 2, 3, 4},
                                                {3, 4, 1, 2},
                                                {2, 1, 3, 4},
                                                std::vector(20'000, 0.0F),
                                                std::vector(20'000, 1.0F),
                                                std::vector(20'001, 1.0F)};
  std::set<std::uint64_t> seen;
  for (const auto& tensor : tensors) seen.insert(fingerprint_of(tensor));
  EXPECT_EQ(seen.size(), tensors.size());
}

// Two flips cancel if what they add to the sum is opposite, which a set finds for all pairs at
// once.
TEST(Fingerprint, NoTwoFlipsCancel) {
  for (const std::uint64_t word : {0UL, 0x3F8000003F800000UL, 0xBC23D70A3DCCCCCDUL}) {
    std::set<std::uint64_t> changes{0};
    for (std::int64_t index = 0; index < 1024; ++index) {
      for (unsigned bit = 0; bit < 64; ++bit) {
        const std::uint64_t change =
            fingerprint::word_term(word ^ 1UL << bit, index) - fingerprint::word_term(word, index);
        ASSERT_FALSE(changes.contains(-change)) << "word " << index << ", bit " << bit;
        changes.insert(change);
      }
    }
  }
}

}  // namespace
}  // namespace ringfault::test
