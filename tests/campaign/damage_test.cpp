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
