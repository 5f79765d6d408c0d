#include <cmath>

#include "ringfault/kernels/checksum_rule.hpp"
#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "ringfault/kernels/selftest/test_device.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using namespace selftest;

class Arithmetic : public testing::Test {
 protected:
  std::vector<float> floats(Tensor tensor) { return floats_in(bench_.device(), tensor); }

  Summary summary_of(Tensor tensor) {
    bench_.device().run(op::Summarize{tensor, summary_});
    return bench_.device().read<Summary>(summary_);
  }

  // With beta1 = 0, Adam's first moment is the clipped gradient.
  std::vector<float> clipped(const std::vector<float>& gradient) {
    const auto zeros = [&] { return bench_.holding(std::vector(gradient.size(), 0.0F)); };
    const op::Update update{.rule = rules::AdamW{{0, 0.999, 1e-8}, 0},
                            .weights = zeros(),
                            .gradient = bench_.holding(gradient),
                            .summary = summary_,
                            .states = {zeros(), zeros()},
                            .clip_norm = 1};
    summary_of(update.gradient);
    bench_.device().run(update);
    return floats(update.states[0]);
  }

  std::unique_ptr<Backend> backend_ = cpu::make_backend();
  TestDevice bench_{*backend_, Values::ordinary};
  Tensor summary_ = bench_.output(DType::byte, sizeof(Summary));
};

TEST_F(Arithmetic, AProductIsOneFmaChainPerOutput) {
  constexpr std::int64_t kRows = 15, kColumns = 83, kDepth = 300;
  op::MatMul product{bench_.input(DType::f32, kRows * kDepth),
                     bench_.input(DType::f32, kDepth * kColumns),
                     bench_.input(DType::f32, kColumns),
                     bench_.output(DType::f32, kRows * kColumns),
                     kRows,
                     kColumns,
                     kDepth};
  const std::vector<float> a = floats(product.a), b = floats(product.b),
                           bias = floats(product.bias);
  for (const int layout : {0, 1, 2, 3}) {
    product.a_transposed = layout % 2 == 1;
    product.b_transposed = layout / 2 == 1;
    bench_.device().run(product);
    std::vector<float> expected;
    for (std::int64_t i = 0; i < kRows; ++i) {
      for (std::int64_t j = 0; j < kColumns; ++j) {
        float sum = 0;
        for (std::int64_t k = 0; k < kDepth; ++k) {
          sum = std::fma(a[product.a_transposed ? k * kRows + i : i * kDepth + k],
                         b[product.b_transposed ? j * kDepth + k : k * kColumns + j], sum);
        }
        expected.push_back(sum + bias[j]);
      }
    }
    EXPECT_TRUE(floats(product.out) == expected) << "layout " << layout;
  }
}

// The shapes have more segments, more columns and more depth than the CPU takes at once.
TEST_F(Arithmetic, AnExpectedSumIsOneFmaChainForEachTypeAndLayout) {
  for (const auto& [segments, columns, depth] :
       {std::array<std::int64_t, 3>{26, 43, 139}, std::array<std::int64_t, 3>{2, 3100, 9}}) {
    const op::ProductChecksums sums{bench_.input(DType::f32, segments * depth),
                                    bench_.output(DType::f32, segments * columns)};
    const std::vector<float> a = floats(sums.a_sums),
                             b = floats(bench_.input(DType::f32, depth * columns));
    for (int variant = 0; variant < 8; ++variant) {
      const bool transposed = variant % 2 == 1, narrow_a = variant / 2 % 2 == 1,
                 narrow_b = variant / 4 == 1;
      bench_.device().run(
          op::ExpectedSums{{.a = {.type = narrow_a ? DType::bf16 : DType::f32},
                            .b = bench_.holding(b, narrow_b ? DType::bf16 : DType::f32),
                            .rows = segments * op::kSegmentRows,
                            .columns = columns,
                            .depth = depth,
                            .b_transposed = transposed,
                            .checksums = sums}});
      std::vector<float> expected(segments * columns);
      for (std::int64_t place = 0; place < segments * columns; ++place) {
        for (std::int64_t k = 0, j = place % columns; k < depth; ++k) {
          float term = b[transposed ? j * depth + k : k * columns + j];
          if (narrow_b) term = float_of(bits_of(term) & 0xFFFF0000U);
          if (narrow_a) term = widen(narrow<Bf16>(term));
          expected[place] = std::fma(a[place / columns * depth + k], term, expected[place]);
        }
      }
      EXPECT_TRUE(floats(sums.expected) == expected) << columns << " columns, variant " << variant;
    }
  }
}

TEST_F(Arithmetic, TheWorstSumIsTheFirstWithTheHighestScoreAndTheBiasMayBeBf16) {
  constexpr std::int64_t kColumns = 600;
  std::vector<float> bias(kColumns), sums(kColumns);
  for (std::int64_t j = 0; j < kColumns; ++j) {
    bias[j] = static_cast<float>(j % 7);
    sums[j] = kWeightOfSegment * bias[j];
  }
  sums[7] = 1;
  sums[301] = sums[588] = -6;
  for (const DType type : {DType::f32, DType::bf16}) {
    const Tensor worst = bench_.holding({0, 0});
    bench_.device().run(
        op::CompareSums{{.bias = bench_.holding(bias, type),
                         .rows = op::kSegmentRows,
                         .columns = kColumns,
                         .checksums = {{},
                                       bench_.holding(std::vector(kColumns, 0.0F)),
                                       bench_.holding(sums),
                                       bench_.holding(std::vector(kColumns, 16.0F))}},
                        0.5F,
                        worst});
    EXPECT_EQ(bench_.device().read<WorstScore>(worst).score(), 3);
    EXPECT_EQ(bench_.device().read<WorstScore>(worst).place(), 301);
  }
}

TEST_F(Arithmetic, Bf16ProductsRoundTheWeightAndThenTheSum) {
  // The weight 1 + 3 * 2^-8 is a tie, and rounds to the even 1 + 2^-6. Three times that
  // is 3.046875.
  const Tensor out = bench_.output(DType::bf16, 1);
  bench_.device().run(op::MatMul{bench_.holding({3}, DType::bf16), bench_.holding({1.01171875F}),
                                 bench_.holding({0.001F}), out, 1, 1, 1});
  EXPECT_EQ(widen(bench_.device().read<Bf16>(out)), 3.046875F);
}

TEST_F(Arithmetic, PolynomialsAreWithinTwoUlpOfTheLibrary) {
  for (int i = -8700; i <= 8800; ++i) {
    const float x = static_cast<float>(i) / 100;
    const double power = std::exp(double{x});
    ASSERT_NEAR(scalar::exponential(x), power, power * 0x1p-23) << x;
    const float y = 1 + x * x;
    ASSERT_NEAR(scalar::logarithm(y), std::log(double{y}), std::log(double{y}) * 0x1p-22) << y;
    const double inner = std::sqrt(2 / M_PI) * (x + 0.044715 * std::pow(x, 3));
    ASSERT_NEAR(scalar::gelu(x), x * (1 + std::tanh(inner)) / 2, 3e-7 * std::max(1.0F, x)) << x;
  }
  EXPECT_EQ(scalar::exponential(-1e30F), 0);
  EXPECT_EQ(scalar::exponential(1e30F), INFINITY);
}

TEST_F(Arithmetic, StoresOneNanAndKeepsSubnormals) {
  const Tensor sum = bench_.holding({float_of(0xFFC12345), INFINITY, 1e-44F});
  bench_.device().run(op::Accumulate{sum, bench_.holding({1, -INFINITY, 1e-44F})});
  const std::vector<float> values = floats(sum);
  EXPECT_EQ(bits_of(values[0]), kCanonicalNan);
  EXPECT_EQ(bits_of(values[1]), kCanonicalNan);
  EXPECT_EQ(bits_of(values[2]), 2 * bits_of(1e-44F));
}

TEST_F(Arithmetic, SummaryTellsNanFromInfAndHugeFromBoth) {
  std::vector<float> values(20'001, 2.0F);
  values[9000] = -3e38F;
  const Summary huge = summary_of(bench_.holding(values));
  EXPECT_EQ(huge.nonfinite(), 0);
  EXPECT_DOUBLE_EQ(huge.norm(), double{3e38F});

  values[0] = values[20'000] = -INFINITY;
  values[9001] = NAN;
  const Summary broken = summary_of(bench_.holding(values));
  EXPECT_EQ(broken.nans, 1);
  EXPECT_EQ(broken.infinities, 2);
  EXPECT_EQ(broken.largest_magnitude, double{3e38F});
  EXPECT_EQ(summary_of(bench_.holding(std::vector(20'001, 2.0F))).sum_of_squares, 80'004);
}

TEST_F(Arithmetic, ClipsAHugeFiniteGradientToTheLimit) {
  using testing::ElementsAre;
  using testing::FloatNear;
  EXPECT_THAT(clipped({0.3F, -0.4F}), ElementsAre(0.3F, -0.4F));
  for (const float unit : {1.0F, 1e19F, 8e37F}) {
    EXPECT_THAT(clipped({3 * unit, -4 * unit}),
                ElementsAre(FloatNear(0.6F, 3e-7F), FloatNear(-0.8F, 3e-7F)));
  }
}

TEST_F(Arithmetic, EveryTransferIsCounted) {
  const Tensor tensor = bench_.holding({1, 2, 3});
  const DeviceCounters before = bench_.device().counters();
  floats(tensor);
  summary_of(tensor);
  const DeviceCounters& after = bench_.device().counters();
  EXPECT_EQ(after.dispatches - before.dispatches, 1);
  EXPECT_EQ(after.device_to_host.transfers - before.device_to_host.transfers, 2);
  EXPECT_EQ(after.device_to_host.bytes - before.device_to_host.bytes, 12 + sizeof(Summary));
}

}  // namespace
}  // namespace ringfault::test
