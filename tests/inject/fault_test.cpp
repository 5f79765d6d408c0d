#include <fmt/core.h>

#include <cmath>
#include <set>

#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::ElementsAre;

RunResult run_without_checks(const std::vector<std::string>& tables,
                             const char* change = "seed=1") {
  return run_tiny({faults(tables), "checks={}", "train.steps=3", change});
}

// Before the first step a layer norm's gain is exactly 1, whose bits are 0x3F800000.
std::uint32_t gain_after(const std::string& kind) {
  const RunResult result =
      run_without_checks({"site='weight', tensor='ln_f.weight', index=5, " + kind});
  EXPECT_EQ(result.injections.size(), 1);
  EXPECT_EQ(result.injections.at(0).element.before, 1.0F);
  return bits_of(result.injections.at(0).element.after);
}

TEST(Faults, EachKindWritesItsBits) {
  EXPECT_EQ(gain_after("kind='flip', bit=0"), 0x3F800001);
  EXPECT_EQ(gain_after("kind='flip', bits=[31, 23]"), 0xBF000000);
  EXPECT_EQ(gain_after("kind='stuck', bits=[22, 23]"), 0x3FC00000);
  EXPECT_EQ(gain_after("kind='stuck', bits=[22, 23], value=0"), 0x3F000000);
  EXPECT_EQ(gain_after("kind='zero'"), 0);
  EXPECT_EQ(gain_after("kind='nan'"), 0x7FC00000);
  EXPECT_EQ(gain_after("kind='inf'"), 0x7F800000);
  EXPECT_EQ(gain_after("kind='set', value=-2.5"), 0xC0200000);
}

TEST(Faults, RandomBitsAreUniform) {
  const RunResult result = run_without_checks({"kind='random', tensor='wte.weight', count='all'"});
  ASSERT_EQ(result.injections.size(), 123 * 12);
  for (unsigned bit = 0; bit < 32; ++bit) {
    int ones = 0;
    for (const Injection& hit : result.injections) ones += bits_of(hit.element.after) >> bit & 1U;
    EXPECT_NEAR(ones, 738, 80) << "bit " << bit;
  }
}

TEST(Faults, EverySiteKindAndPrecisionFiresAndChangesTheRun) {
  for (const char* precision : {"model.precision=fp32", "model.precision=bf16"}) {
    const std::uint64_t clean = run_tiny({"train.steps=3", precision}).final_state.fingerprint;
    for (const char* site :
         {"activation", "backward", "gradient", "reduced", "weight", "optimizer"}) {
      for (const char* kind : {"'flip', bit=14", "'stuck', bits=[12, 13, 14]", "'zero'", "'random'",
                               "'nan'", "'inf'", "'set', value=3"}) {
        const std::string fault =
            fmt::format("site='{}', kind={}, rank=1, step=2, tensor='h.0.mlp.c_fc.weight', count=8",
                        site, kind);
        const RunResult result = run_without_checks({fault}, precision);
        EXPECT_EQ(result.injections.size(), 8) << fault;
        EXPECT_NE(result.final_state.fingerprint, clean) << fault << ", " << precision;
        EXPECT_NE(result.damage, Damage::none) << fault;
      }
    }
  }
}

TEST(Faults, EveryModuleCanBeHitInBothPassesAndBetweenThem) {
  for (const Module& product : tiny_config({}).training.layout.modules) {
    for (const char* site : {"activation", "backward", "saved"}) {
      const RunResult result = run_without_checks(
          {fmt::format("site='{}', tensor='{}', kind='nan', count='all'", site, product.name)});
      EXPECT_EQ(result.tallies[0].firings, 1) << product.name;
      EXPECT_EQ(result.damage, Damage::fatal) << product.name;
    }
  }
}

TEST(Faults, UnderBf16OnlyActivationsHaveSixteenBits) {
  const RunResult result =
      run_without_checks({"site='activation', bit=15", "site='backward', bit=0, step=2",
                          "site='gradient', bit=15, step=3"},
                         "model.precision=bf16");
  std::vector<std::uint32_t> flipped;
  flipped.reserve(result.injections.size());
  for (const Injection& hit : result.injections) {
    flipped.push_back(bits_of(hit.element.before) ^ bits_of(hit.element.after));
  }
  EXPECT_THAT(flipped, ElementsAre(0x80000000, 0x10000, 0x8000));
}

TEST(Faults, CountAndStrideChooseTheElements) {
  const auto indices = [](const std::string& keys) {
    std::vector<std::int64_t> found;
    for (const Injection& hit : run_without_checks({"tensor='ln_f.bias', " + keys}).injections) {
      found.push_back(hit.element.index);
    }
    return found;
  };
  EXPECT_THAT(indices("index=1, count=3, stride=2"), ElementsAre(1, 3, 5));
  EXPECT_THAT(indices("index=3, count='all', stride=4"), ElementsAre(3, 7, 11));
}

TEST(Faults, OneThatNeverFiredOrChangedNothingIsReportedSo) {
  const RunResult result =
      run_without_checks({"step=4", "site='weight', tensor='ln_f.bias', kind='zero'",
                          "lifetime='intermittent', probability=0"});
  EXPECT_EQ(status_of(result.tallies[0]), FaultStatus::never_fired);
  EXPECT_EQ(status_of(result.tallies[1]), FaultStatus::changed_nothing);
  EXPECT_EQ(status_of(result.tallies[2]), FaultStatus::never_fired);
  EXPECT_EQ(result.injections.size(), 1);
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Faults, TheLogHasALimitAndTheCountsHaveNone) {
  const RunResult result =
      run_without_checks({"count=10, bit=3, lifetime='permanent', log_limit=15"});
  EXPECT_EQ(result.injections.size(), 15);
  EXPECT_EQ(result.tallies[0].changed, 30);
}

TEST(Faults, AddingOneNeverShiftsAnothersDraws) {
  const auto draws = [](const Fault& fault) {
    return std::tuple(fault.target.name, fault.target.elements.index, fault.corruption->action());
  };
  const Fault alone = tiny_config({faults({"rank=2"})}).faults[0];
  const RunConfig crowd =
      tiny_config({faults({"rank=1", "rank=2, kind='zero'", "rank=2", "rank=2, stream=1"})});
  EXPECT_EQ(draws(crowd.faults[2]), draws(alone));
  EXPECT_NE(draws(crowd.faults[3]), draws(alone));
  EXPECT_NE(draws(tiny_config({faults({"rank=2"}), "seed=2"}).faults[0]), draws(alone));
}

}  // namespace
}  // namespace ringfault::test
