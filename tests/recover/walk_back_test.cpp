#include <nlohmann/json.hpp>

#include "support/launch.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::ElementsAre;

WalkBack walk_of(const RunResult& result) {
  EXPECT_TRUE(result.recoveries.at(0).walk.has_value());
  return result.recoveries.at(0).walk.value_or(WalkBack{});
}

// The injector's log is the truth, and the recovery never sees it.
TEST(WalkBack, FindsTheFirstCorruptedStepWhereThePlainRuleDoesNot) {
  int plain_failures = 0;
  for (int stream = 0; stream < 6; ++stream) {
    Changes changes{"train.steps=150",
                    faults({"rank=1, step=33, bit=23, tensor='ln_f.bias', lifetime='intermittent', "
                            "probability=0.2, stream=" +
                            std::to_string(stream)})};
    const RunResult result = run_tiny(changes);
    const Step first = std::ranges::find(result.injections, false, &Injection::audit)->step;
    EXPECT_EQ(walk_of(result).first_corrupted, first);
    EXPECT_THAT(walk_of(result).ranks, ElementsAre(1));
    EXPECT_EQ(result.recoveries[0].resumed_from, (first - 1) / 10 * 10);
    EXPECT_LE(walk_of(result).risk, 0.01);
    EXPECT_EQ(result.damage, Damage::none);
    changes.emplace_back("recovery.window=last_clean");
    plain_failures += run_tiny(changes).damage != Damage::none ? 1 : 0;
  }
  EXPECT_GE(plain_failures, 2);
}

TEST(WalkBack, GoesFarBackForARareFaultAndNotForAPermanentOne) {
  const auto run_with = [](const std::vector<std::string>& tables) {
    return run_tiny({"train.steps=160", faults(tables)});
  };
  const RunResult rare = run_with({"bit=23, tensor='ln_f.bias', step=15", "step=155, kind='nan'"});
  EXPECT_EQ(walk_of(rare).first_corrupted, 15);
  EXPECT_EQ(rare.damage, Damage::none);
  const RunResult permanent = run_with({"step=145, bit=23, lifetime='permanent'"});
  EXPECT_EQ(walk_of(permanent).first_corrupted, 145);
  EXPECT_EQ(walk_of(permanent).end, WalkBack::End::clean_intervals);
  EXPECT_GE(walk_of(permanent).reached, 120);
}

TEST(WalkBack, SeesDamageThatOnlyTheCheckpointHolds) {
  const RunResult result = run_tiny(
      {faults({"site='optimizer', rank=0, step=20, bit=22", "rank=0, step=25, kind='nan'"}),
       "checks={nonfinite={}}"});
  EXPECT_EQ(walk_of(result).first_corrupted, 20);
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(WalkBack, SaysWhereRetentionEndsIt) {
  const RunResult result =
      run_tiny({"train.steps=60", "train.keep_checkpoints=2", faults({"step=55, kind='nan'"})});
  EXPECT_EQ(walk_of(result).end, WalkBack::End::retention);
  EXPECT_EQ(walk_of(result).reached, 40);
  EXPECT_GT(walk_of(result).risk, 0.01);
}

TEST(WalkBack, TellsWhetherTheFaultRepeatsAndMayKeepItsNode) {
  for (const std::string site : {"gradient", "optimizer", "reduced"}) {
    for (const bool repeats : {false, true}) {
      const RunResult result =
          run_tiny({"recovery.keep_transient=true",
                    faults({"site='" + site + "', rank=2, step=20, kind='set', value=1" +
                            (repeats ? ", lifetime='permanent'" : "")})});
      const Rollback& rollback = result.recoveries.at(0);
      EXPECT_EQ(rollback.retest.value_or(Retest{}).tries, repeats ? 1 : 20) << site;
      EXPECT_THAT(repeats ? rollback.nodes : rollback.kept, ElementsAre(2));
      EXPECT_EQ(result.damage, Damage::none);
    }
  }
  const RunResult twice =
      run_tiny({"recovery.keep_transient=true", "checks={nonfinite={}, update={}, reduce={}}",
                faults({"step=5, kind='nan'", "step=15, kind='nan'"})});
  EXPECT_THAT(twice.recoveries.at(0).kept, ElementsAre(0));
  EXPECT_THAT(twice.recoveries.at(1).nodes, ElementsAre(0));
}

TEST(WalkBack, FallsBackFromDamagedCheckpoints) {
  const RunResult result = run_tiny(
      {faults({"site='checkpoint', step=1, lifetime='permanent', bit=0", "step=25, kind='nan'"})});
  ASSERT_EQ(result.damaged_checkpoints.size(), 2);
  EXPECT_THAT(result.notes.at(0), testing::StartsWith("checkpoint 20: its tensors do not match"));
  EXPECT_EQ(result.recoveries.at(0).resumed_from, 0);
  EXPECT_EQ(result.injections.at(0).step, 10);
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(WalkBack, WithoutASpareTheRunMayGoOnWithFewerNodes) {
  const Scratch scratch;
  const std::vector<std::string> words{
      "--json", "--set=cluster.spare_nodes=0", "--set=recovery.no_spare=shrink",
      "--set=checks={replay={}, norm={}, seal={}}",
      "--set=" + faults({"rank=1, step=3, bit=22, lifetime='permanent'",
                         "rank=3, step=22, bit=22, lifetime='permanent'",
                         "rank=2, step=15, site='link', layer='wire', bit=3"})};
  const nlohmann::json result = portable_part(run_tiny_program(words));
  EXPECT_EQ(result.at("exact"), false);
  EXPECT_EQ(result.at("steps"), 30);
  EXPECT_EQ(result.at("recoveries").at(0).at("first_corrupted_step"), 3);
  EXPECT_EQ(result.at("recoveries").at(1).at("nodes"), std::vector{3});
  EXPECT_EQ(result.at("recoveries").at(1).at("first_corrupted_step"), 22);
  EXPECT_EQ(result.at("faults").at(2).at("firings"), 1);
  EXPECT_EQ(portable_part(run_tiny_program(words, plain_launcher(scratch, 4))), result);

  // From checkpoint 0 on, it is the run of a smaller cluster.
  const RunResult shrunk = run_tiny({"cluster.spare_nodes=0", "recovery.no_spare=shrink",
                                     faults({"rank=1, step=3, kind='nan'"})});
  EXPECT_EQ(shrunk.final_state.fingerprint, run_tiny({"cluster.nodes=3"}).final_state.fingerprint);
}

}  // namespace
}  // namespace ringfault::test
