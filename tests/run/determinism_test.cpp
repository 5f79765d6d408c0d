#include <regex>

#include "ringfault/core/text.hpp"
#include "ringfault/kernels/cpu/simd_targets.hpp"
#include "ringfault/run/run_json.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

// NaN, random bits, a rollback, and a fault that stays in the weights.
Changes eventful(const char* precision) {
  return {
      precision,
      "cluster.gpus_per_node=2",
      "train.bucket_size=1KiB",
      "train.steps=12",
      "train.checkpoint_every=4",
      faults({"site='activation', rank=5, step=6, kind='nan'", "rank=0, step=2, bit=21, count=9",
              "site='backward', rank=5, step=6, lifetime='intermittent', probability=1, "
              "kind='random'"})};
}

std::string everything_but_time(const Changes& changes, int threads) {
  const RunResult result = run_tiny(changes, threads);
  EXPECT_EQ(result.recoveries.size(), 1);
  return std::regex_replace(to_json(tiny_config(changes), result),
                            std::regex("\"seconds_per_step.*"), "");
}

TEST(Determinism, ARunIsTheSameWithAnyThreadsOnEveryTarget) {
  const std::vector<std::string> targets = cpu::simd_targets();
  for (const char* precision : {"model.precision=fp32", "model.precision=bf16"}) {
    const std::string expected = everything_but_time(eventful(precision), 1);
    int threads = 2;
    for (auto target = targets.rbegin(); target != targets.rend(); ++target, threads += 3) {
      cpu::force_simd_target(*target);
      EXPECT_EQ(everything_but_time(eventful(precision), threads), expected) << *target;
    }
  }
}

// Recorded values, not derived ones: they hold every compiler, processor and release to the same
// bits, so that a stored scenario replays. PyTorch is the judge of whether those bits are right.
TEST(Determinism, TheBitsAreThoseOfEarlierReleases) {
  for (const auto& [precision, bits] : {std::pair{"model.precision=fp32", "a91d3f7f5155e559"},
                                        {"model.precision=bf16", "d9d33d38eda5fc59"}}) {
    Changes changes = eventful(precision);
    // A stored scenario names its window.
    changes.emplace_back("recovery.window=last_clean");
    EXPECT_EQ(hex(run_tiny(changes).final_state.fingerprint), bits);
  }
}

}  // namespace
}  // namespace ringfault::test
