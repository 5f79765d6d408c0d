#include <gmock/gmock.h>

#include "kernels/cuda_fixture.hpp"
#include "ringfault/core/plugin.hpp"
#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "ringfault/kernels/selftest/operation_cases.hpp"
#include "ringfault/kernels/selftest/tolerance.hpp"

// The CUDA kernels at sizes that are too slow for the cases that every SIMD target runs.
namespace ringfault::test {
namespace {

using selftest::Alignment;
using selftest::TestDevice;
using selftest::Values;

// Aligned tensors get the loops with wide loads. Hostile values would fill a whole result with NaN.
void expect_the_cpus_bits(const Backend& backend, const std::function<void(TestDevice&)>& run) {
  const selftest::OperationCase one{"", "", run};
  const std::vector<std::string> expected = one.results(*cpu::make_backend(), Values::ordinary);
  for (const Alignment alignment : {Alignment::aligned, Alignment::unaligned})
    EXPECT_TRUE(one.results(backend, Values::ordinary, alignment) == expected);
}

void attend(TestDevice& test, DType type, op::AttentionShape shape) {
  const std::int64_t count = shape.batch * shape.context * shape.heads * shape.head_width;
  const AttentionMemory memory = test.backend().attention_memory(shape);
  const op::Attention forward{shape, test.input(type, 3 * count), test.output(type, count),
                              test.scratch(memory.saved), test.scratch(memory.scratch)};
  test.device().run(forward);
  test.device().run(op::AttentionBackward{shape, forward.qkv, test.input(type, count),
                                          test.output(type, 3 * count), forward.saved,
                                          forward.scratch});
}

TEST_P(Cuda, ASummaryOfMoreBlocksThanPartialSumsHasTheCpusBits) {
  const selftest::OperationCase large{
      "", "", [](TestDevice& test) {
        std::vector<float> values(1030 * op::Summarize::kBlock + 5);
        for (std::size_t i = 0; i < values.size(); ++i)
          values[i] = 1.0F / static_cast<float>(1 + i % 9973);
        test.device().run(
            op::Summarize{test.holding(values), test.output(DType::byte, sizeof(Summary))});
      }};
  EXPECT_TRUE(large.results(*backend_, Values::ordinary) ==
              large.results(*cpu::make_backend(), Values::ordinary));
}

TEST_P(Cuda, WholeAndPartialTilesOfBothSizesHaveTheCpusBits) {
  // Only a product that fills the card gets large tiles.
  const std::int64_t large = backend_->name() == "cuda" ? 2052 : 132;
  for (const std::int64_t rows : {std::int64_t{64}, large}) {
    expect_the_cpus_bits(*backend_, [&](TestDevice& test) {
      const std::int64_t columns = large + 8, depth = rows == large ? 36 : 108;
      for (const DType type : {DType::f32, DType::bf16}) {
        const Tensor a = test.input(type, rows * depth), bias = test.input(DType::f32, columns);
        const Tensor weights = test.input(DType::f32, depth * columns);
        const Tensor d_out = test.input(type, depth * columns);
        for (const bool transposed : {false, true}) {
          test.device().run(op::MatMul{a, weights, bias, test.output(type, rows * columns), rows,
                                       columns, depth, false, transposed});
          test.device().run(op::MatMul{a,
                                       d_out,
                                       {},
                                       test.output(DType::f32, rows * columns),
                                       rows,
                                       columns,
                                       depth,
                                       true,
                                       transposed});
        }
      }
    });
  }
}

TEST_P(Cuda, LongColumnsHaveTheCpusBits) {
  for (const DType type : {DType::f32, DType::bf16}) {
    expect_the_cpus_bits(*backend_, [&](TestDevice& test) {
      constexpr std::int64_t kRows = 524, kWidth = 76, kSums = op::segments_in(kRows) * kWidth;
      const auto matrix = [&] { return test.input(type, kRows * kWidth); };
      const auto floats = [&](std::int64_t count) { return test.output(DType::f32, count); };
      Device& device = test.device();
      device.run(op::ColumnSum{matrix(), floats(kWidth)});
      device.run(op::LayerNormBackward{matrix(), test.input(DType::f32, 2 * kRows),
                                       test.input(DType::f32, kWidth), matrix(), matrix(),
                                       floats(kWidth), floats(kWidth)});
      device.run(op::SegmentSums{matrix(), floats(kSums), floats(kSums), kRows, kWidth});
      device.run(op::SegmentSums{matrix(), floats(kSums), {}, kRows, kWidth, true});
      auto identities = op::AttentionIdentities::of({{1, kRows, 4, kWidth / 4},
                                                     test.input(type, 3 * kRows * kWidth),
                                                     matrix(),
                                                     test.input(type, 3 * kRows * kWidth)},
                                                    matrix());
      identities.kv_heads = 2;
      identities.relative_limit = 0.01F;
      identities.worst = test.holding({0, 0});
      device.run(identities);
    });
  }
}

TEST_P(Cuda, AttentionOfSeveralPanelsHasTheCpusBits) {
  expect_the_cpus_bits(*backend_, [](TestDevice& test) {
    attend(test, DType::bf16, {1, 530, 2, 4});
  });
  expect_the_cpus_bits(*backend_, [](TestDevice& test) {
    attend(test, DType::f32, {1, 324, 1, 64});
  });
}

// At this context the CPU keeps the probabilities, and the GPU computes them again.
TEST_P(Cuda, AFaultInTheSavedQueriesHasTheCpusEffect) {
  expect_the_cpus_bits(*backend_, [](TestDevice& test) {
    const op::AttentionShape shape{2, 20, 2, 8};
    const AttentionMemory memory = test.backend().attention_memory(shape);
    const op::Attention forward{shape, test.input(DType::f32, 1920), test.output(DType::f32, 640),
                                test.scratch(memory.saved), test.scratch(memory.scratch)};
    test.device().run(forward);
    test.device().run(op::Zero{forward.qkv.slice(480, 32)});
    test.device().run(op::AttentionBackward{shape, forward.qkv, forward.out,
                                            test.output(DType::f32, 1920), forward.saved,
                                            forward.scratch});
  });
}

TEST_P(Cuda, FastAttentionOfSeveralPanelsIsCloseToTheCpus) {
  const selftest::OperationCase one{"", "", [](TestDevice& test) {
                                      attend(test, DType::bf16, {2, 520, 1, 8});
                                    }};
  const auto results = one.results(*open_backend(kind_, Math::fast), Values::ordinary);
  const auto expected = one.results(*cpu::make_backend(), Values::ordinary);
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_EQ(selftest::count_wrong(results.at(i), expected[i], DType::bf16, {0.05, 0.2}), 0) << i;
}

TEST(AttentionMemory, GrowsWithTheContextAndNotWithItsSquare) {
  for (const auto& backend : {cpu::make_backend(), open_backend(BackendKind::cuda_emulated),
                              open_backend(BackendKind::cuda_emulated, Math::fast)}) {
    // A layer of GPT-2 124M has 12 squares of 1,024 x 1,024, and saves at most its input's size.
    const AttentionMemory gpt2 = backend->attention_memory({1, 1024, 12, 64});
    const AttentionMemory longer = backend->attention_memory({1, 8192, 12, 64});
    EXPECT_LE(gpt2.saved, 3 * 1024 * 768);
    EXPECT_EQ(longer.saved, 8 * gpt2.saved);
    if (backend->has_streams()) {
      EXPECT_EQ(longer.scratch, 8 * gpt2.scratch);
    }
  }
}

TEST(FastPath, GivesCublasAlignedMatricesWithAnOddVocabulary) {
  const auto aligned_calls =
      plugin_function<std::int64_t()>("cuda_emulated", "ringfault_aligned_cublas_calls");
  const auto calls_in_a_step = [&](const char* vocabulary) {
    const RunConfig config =
        tiny_config({"cluster.device=cuda-emulated", "model.math=fast", "model.precision=bf16",
                     "model.width=16", "model.context=8", "cluster.nodes=1", vocabulary});
    LocalMachine local(config);
    Trainer trainer(config.training, local.machine());
    const std::int64_t before = aligned_calls();
    trainer.run_step(1);
    return aligned_calls() - before;
  };
  // Three products for each of five linear layers, and seven in attention.
  EXPECT_EQ(calls_in_a_step("model.vocabulary=128"), 22);
  EXPECT_EQ(calls_in_a_step("model.vocabulary=129"), 22);
}

}  // namespace
}  // namespace ringfault::test
