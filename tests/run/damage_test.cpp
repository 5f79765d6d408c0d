#include <cmath>

#include "ringfault/core/random.hpp"
#include "ringfault/run/damage/rounding.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

TEST(Damage, FollowsItsDefinition) {
  const FinalState clean{.fingerprint = 1, .held_out_loss = 2};
  const auto judged = [&](FinalState state) { return judge_damage(state, clean, 0.001); };
  EXPECT_EQ(judged(clean), Damage::none);
  EXPECT_EQ(judged({.fingerprint = 2, .held_out_loss = 1.5}), Damage::benign);
  EXPECT_EQ(judged({.fingerprint = 2, .held_out_loss = 2.0019}), Damage::benign);
  EXPECT_EQ(judged({.fingerprint = 2, .held_out_loss = 2.0021}), Damage::harmful);
  EXPECT_EQ(judged({.fingerprint = 1, .finite = false}), Damage::fatal);
}

TEST(Damage, NoiseSeldomPassesForHarm) {
  // The fault-free run, the trial and the reruns all end on a loss from one normal distribution.
  int harmful = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    RandomSequence random(RandomStream(1, Purpose::sampling), trial, 0);
    const auto loss = [&](int /*rerun*/) {
      return 2 + 0.01 * std::sqrt(2 * random.exponential()) * std::cos(6.2832 * random.uniform());
    };
    const double fault_free = loss(0), own = loss(0);
    harmful += own > fault_free && !RoundingNoise().explains(own, fault_free, loss) ? 1 : 0;
    EXPECT_FALSE(RoundingNoise().explains(2.3, fault_free, loss));
  }
  EXPECT_LT(harmful, 60);
}

// With no tolerance, about half of these would count as harmful against the fault-free run alone.
TEST(Damage, OneRoundingErrorIsNotHarmful) {
  int raised = 0;
  for (int seed = 1; seed <= 8; ++seed) {
    const RunResult result =
        run_tiny({"checks={}", "model.precision=bf16", "damage.tolerance=0",
                  "seed=" + std::to_string(seed), faults({"site='activation', step=2, bit=0"})});
    EXPECT_LE(result.damage, Damage::benign) << seed;
    raised += result.final_state.held_out_loss >
                      result.fault_free.value_or(result.final_state).held_out_loss
                  ? 1
                  : 0;
  }
  EXPECT_GT(raised, 0);
}

TEST(Damage, IsTrueWhereTheChecksSawNothing) {
  const RunResult result = run_tiny({faults({"step=5, bit=22, count=8"})});
  EXPECT_THAT(result.alarms, testing::IsEmpty());
  EXPECT_NE(result.damage, Damage::none);
  EXPECT_EQ(result.fault_free.value_or(FinalState{}).fingerprint,
            run_tiny({}).final_state.fingerprint);
}

TEST(Damage, IsThatOfTheWorstReplica) {
  const std::string fault =
      faults({"site='weight', rank=3, step=30, tensor='ln_f.weight', count='all', kind='zero'"});
  const RunResult result = run_tiny({"checks={}", fault});
  EXPECT_FALSE(result.final_state.replicas_agree);
  EXPECT_EQ(result.damage, Damage::harmful);
  EXPECT_EQ(run_tiny({"checks={}", fault, "damage.tolerance=10"}).damage, Damage::benign);
}

}  // namespace
}  // namespace ringfault::test
