#include <fmt/core.h>

#include "ringfault/core/random.hpp"
#include "ringfault/detect/measure/product_checker.hpp"
#include "ringfault/detect/vote/confirmation.hpp"
#include "ringfault/inject/elements.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

// A bf16 Llama whose 140 tokens make more than one segment.
RunResult run_own_pass(const std::string& checks, const std::string& fault,
                       const Changes& more = {}) {
  Changes changes{"model.family=llama",
                  "model.precision=bf16",
                  "model.recompute=true",
                  "model.kv_heads=1",
                  "train.micro_batch=20",
                  "train.steps=2",
                  "cluster.nodes=2",
                  "data.held_out_sequences=1",
                  "recovery.enabled=false",
                  "checks={" + checks + "}",
                  faults({"rank=1, step=2, " + fault})};
  changes.insert(changes.end(), more.begin(), more.end());
  return run_tiny(changes);
}

void expect_own_blame(const RunResult& result, const std::string& what) {
  ASSERT_THAT(result.alarms, testing::SizeIs(1)) << what;
  EXPECT_EQ(result.alarms[0].step, 2) << what;
  EXPECT_THAT(result.alarms[0].nodes, testing::ElementsAre(1)) << what;
  EXPECT_FALSE(result.alarms[0].finding.cleared) << what;
}

TEST(MatMulCheck, NamesTheGpuAndTheProductInEveryRole) {
  for (const char* check : {"matmul={}", "matmul={inside_kernel=false}"}) {
    for (const auto& [role, words] : {std::pair{"forward", "the output of"},
                                      {"recomputed", "the recomputed output of"},
                                      {"backward", "the input gradient of"},
                                      {"weight_gradient", "the weight gradient of"}}) {
      const RunResult result = run_own_pass(
          check, fmt::format("site='unit', kind='zero', tensor='*.down_proj', during='{}'", role));
      expect_own_blame(result, role);
      EXPECT_THAT(result.alarms.at(0).finding.evidence,
                  testing::StartsWith(std::string(words) + " layers.0.mlp.down_proj"));
    }
  }
}

// The second forward pass has the first one's error, and so would any repeat on that unit.
TEST(MatMulCheck, TheCpuConfirmsAUnitThatRepeatsItsErrorExactly) {
  const std::string fault =
      "site='unit', kind='zero', lifetime='permanent', during=['forward', 'recomputed']";
  EXPECT_THAT(run_own_pass("recompute={}", fault).alarms, testing::IsEmpty());
  expect_own_blame(run_own_pass("matmul={}", fault), "inside");
  expect_own_blame(
      run_own_pass("matmul={}", fault,
                   {"cluster.device=cuda-emulated", "model.math=fast", "train.micro_batch=2"}),
      "around cuBLAS");
  EXPECT_THAT(run_own_pass("matmul={forward=false}", fault).alarms, testing::IsEmpty());
}

TEST(MatMulCheck, TheAccumulatorsShowWhatRoundingHidesOutside) {
  const std::string fault =
      "site='activation', tensor='lm_head', kind='scale', factor=1.02, count=1, index=300";
  expect_own_blame(run_own_pass("matmul={}", fault), "inside");
  EXPECT_THAT(run_own_pass("matmul={inside_kernel=false}", fault).alarms, testing::IsEmpty());
}

TEST(MatMulCheck, EqualErrorsDoNotCancel) {
  const std::string keys = "kind='set', value=1000, tensor='layers.0.mlp.down_proj', ";
  for (int row = 0; row < 16; ++row) {
    const std::string unit =
        fmt::format("site='unit', during='backward', unit=0, index={}", 64 * row);
    expect_own_blame(run_own_pass("matmul={}", keys + unit), unit);
  }
  for (const char* check : {"matmul={}", "matmul={inside_kernel=false}"})
    expect_own_blame(run_own_pass(check, keys + "site='backward', count='all'",
                                  {"model.context=8", "train.micro_batch=16"}),
                     check);
}

// With a threshold of nearly 0, every pass is suspect.
TEST(OwnPassChecks, ASuspicionAloneNeverRaisesAnAlarm) {
  for (const char* precision : {"model.precision=fp32", "model.precision=bf16"}) {
    for (const Changes& variant :
         std::vector<Changes>{{},
                              {"model={width=12, heads=2, context=7, layers=1, vocabulary=123}"},
                              {"noise.odd_batch_probability=1"},
                              {"cluster.device=cuda-emulated", "model.math=fast",
                               "train.micro_batch=2", "train.steps=3"}}) {
      Changes changes{"train.steps=12", "train.learning_rate=0.1"};
      changes.insert(changes.end(), variant.begin(), variant.end());
      changes.emplace_back(precision);
      struct : RunObserver {
        void on_step(const StepRecord& record) override {
          for (const auto& score : record.scores) cleared += score == double{0x1p-30F} ? 1 : 0;
        }
        int cleared = 0;
      } observer;
      changes.insert(
          changes.begin(),
          {"model.family=llama", "cluster.nodes=1", "data.held_out_sequences=1",
           fmt::format("checks={{matmul={{threshold={0}}}, attention={{threshold={0}}}}}",
                       0x1p-30)});
      EXPECT_THAT(run_tiny(changes, 1, {.observers = {&observer}}).alarms, testing::IsEmpty());
      EXPECT_GE(observer.cleared, 6);
    }
  }
}

TEST(OwnPassChecks, BlameNobodyForWhatTheirInputsBring) {
  for (const char* value : {"nan", "inf", "1e38", "1e25", "1e15", "1e8"}) {
    for (const char* tensor : {"embed_tokens.weight", "layers.0.self_attn.q_proj.weight",
                               "layers.0.self_attn.v_proj.weight"}) {
      const RunResult result = run_own_pass(
          "matmul={}, recompute={}, attention={}",
          fmt::format("site='weight', tensor='{}', kind='set', value={}, stride=7, count='all'",
                      tensor, value));
      EXPECT_GT(result.tallies[0].changed, 0);
      EXPECT_THAT(result.alarms, testing::IsEmpty()) << value << " in " << tensor;
    }
  }
}

TEST(RecomputeCheck, SeesTheLowestBitOfAnyOutputInEitherPass) {
  for (const Module& module :
       tiny_config({"model.family=llama", "model.recompute=true"}).training.layout.modules) {
    for (const char* role : {"forward", "recomputed"}) {
      if (!module.is_recomputed) continue;
      const RunResult result = run_own_pass(
          "recompute={}",
          fmt::format("site='activation', bit=0, tensor='{}', during='{}'", module.name, role));
      expect_own_blame(result, module.name);
      EXPECT_THAT(result.alarms.at(0).finding.tensors, testing::ElementsAre(module.name));
    }
  }
  expect_own_blame(run_own_pass("recompute={}", "site='saved', bit=15"), "saved");
  EXPECT_THAT(refusal_of([] { run_tiny({"checks={recompute={}}"}); }),
              testing::HasSubstr("model.recompute"));
}

TEST(Seal, CanCoverSavedActivations) {
  for (const char* recompute : {"model.recompute=true", "model.recompute=false"}) {
    for (const char* fault : {"site='saved', bit=0", "site='saved', bit=0, tensor='lm_head'"}) {
      expect_own_blame(run_own_pass("seal={activations=true}", fault, {recompute}), fault);
      EXPECT_THAT(run_own_pass("seal={}", fault, {recompute}).alarms, testing::IsEmpty());
    }
  }
}

// A row of the gradient holds 12 values each of dQ, dK and dV.
TEST(AttentionCheck, SeesAWrongOutputOrGradient) {
  for (const char* precision : {"model.precision=fp32", "model.precision=bf16"}) {
    for (const char* place : {"site='activation', index=36", "site='backward', index=108",
                              "site='backward', index=120", "site='backward', index=132"}) {
      expect_own_blame(
          run_own_pass(
              "attention={}",
              fmt::format("{}, tensor='layers.0.self_attn.context', kind='zero', count=4", place),
              {precision, "model.recompute=false"}),
          place);
    }
  }
}

TEST(Confirmation, AllowsAnInexactDeviceItsRoundingAndNoMore) {
  const std::vector<float> a{1, 2, 3}, b{0.5F, -0.25F, 1};
  const auto erred = [&](float out, Rounding rounding) {
    return has_erred(SuspectColumn{a, b, std::span(&out, 1), std::vector{1.0F}}, rounding);
  };
  EXPECT_FALSE(erred(4, {}));
  EXPECT_TRUE(erred(std::nextafter(4.0F, 5.0F), {}));
  EXPECT_FALSE(erred(4.015625F, {true, false}));
  EXPECT_TRUE(erred(4.0625F, {true, false}));
  EXPECT_TRUE(erred(NAN, {true, false}));
}

// A sum of 128 normal values rounded to bf16 is sensed at 0.113 of their root mean square,
// and 90% of normal values are larger once they have their weights.
TEST(MatMulCheck, FromOutsideItSeesTheShareOfZeroedElementsThatRoundingAllows) {
  constexpr std::int64_t kRows = 128, kTrials = 400;
  const auto backend = open_backend(BackendKind::cpu);
  for (const std::int64_t width : {16, 160}) {
    DeviceMemory memory(backend->open({}));
    Device& device = memory.device();
    const RandomStream random(1, Purpose::sampling);
    const auto normal = [&](DType type, std::int64_t count, int which) {
      std::vector<float> values(count);
      for (std::int64_t i = 0; i < count; ++i) values[i] = random.normal({which, 0, i});
      const Tensor tensor = memory.allocate(type, count);
      device.run(op::Zero{tensor});
      write_elements(device, tensor, {0, count}, values, [](const ElementChange&) {});
      return tensor;
    };
    const op::MatMul product{normal(DType::bf16, kRows * width, 0),
                             normal(DType::f32, width * width, 1),
                             {},
                             memory.allocate(DType::bf16, kRows * width),
                             kRows,
                             width,
                             width};
    device.run(product);
    ProductChecker::Sizes sizes;
    sizes.add(kRows, width, width);
    ProductChecker checker(memory, sizes, true, 1);
    double seen = 0;
    for (std::int64_t trial = 0; trial < kTrials; ++trial) {
      const Elements element{random.below(kRows * width, {2, 0, trial})};
      const std::vector<float> right = read_elements(device, product.out, element);
      checker.clear();
      checker.check({}, product, false, [&](const Operation&) {
        device.run(op::Zero{product.out.slice(element.index, 1)});
      });
      seen += checker.worst().score > 1 ? 1 : 0;
      write_elements(device, product.out, element, right, [](const ElementChange&) {});
    }
    EXPECT_NEAR(seen / kTrials, 0.90, 0.045) << width;
  }
}

}  // namespace
}  // namespace ringfault::test
