#include <nlohmann/json.hpp>

#include "ringfault/detect/check_table.hpp"
#include "support/launch.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kAllChecks =
    "checks={nonfinite={}, replay={every=3, tolerance=1e-4}, fingerprint={}, seal={}, reduce={}, "
    "matmul={}, recompute={}, attention={}, "
    "norm={}, loss={}, megatron={window=5}, moments={}, update={}}";

RunResult run_checked(const std::string& check, const std::string& fault,
                      const Changes& more = {}) {
  Changes changes{"checks={" + check + "}", faults({fault}), "train.steps=14"};
  changes.insert(changes.end(), more.begin(), more.end());
  return run_tiny(changes);
}

void expect_caught_at_once(const std::string& check, const std::string& fault,
                           const Changes& more = {}) {
  const RunResult result = run_checked(check, "rank=2, step=12, " + fault, more);
  ASSERT_THAT(result.alarms, testing::SizeIs(1)) << check << " " << fault;
  EXPECT_EQ(result.alarms[0].step, 12);
  EXPECT_THAT(result.alarms[0].nodes, ElementsAre(2)) << check << " " << fault;
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Seal, CatchesTheLowestBitOfAnyBufferAtRestWithoutAVote) {
  for (const char* site : {"site='weight'", "site='optimizer'", "site='reduced'"}) {
    expect_caught_at_once("seal={}", std::string("bit=0, ") + site);
    EXPECT_THAT(
        run_checked("seal={every=4}", std::string("step=4, bit=0, ") + site, {"cluster.nodes=1"})
            .alarms.at(0)
            .nodes,
        ElementsAre(0));
  }
  EXPECT_THAT(run_checked("seal={}", "bit=30").alarms, IsEmpty()) << "wrong as it was written";
}

TEST(Seal, CoversTheTimeBetweenTwoSteps) {
  const RunConfig config = tiny_config({"checks={seal={}}"});
  LocalMachine local(config);
  Trainer trainer(config.training, local.machine());
  Monitor monitor(config.checks, trainer, Flow::go_on);
  trainer.taps().attach(monitor);
  trainer.run_step(1);
  trainer.for_each_replica([](Replica& replica, Rank rank) {
    if (rank == 3) replica.device().run(op::Zero{replica.weights().slice(7, 1)});
  });
  trainer.run_step(2);
  EXPECT_THAT(monitor.alarms().at(0).nodes, ElementsAre(3));
}

TEST(Reduce, SeesWhatALinkDoesToTheSum) {
  const RunResult result =
      run_checked("reduce={}", "site='link', layer='switch', step=12, kind='set', value=1e-3");
  EXPECT_EQ(result.alarms.at(0).step, 12);
  EXPECT_THAT(result.alarms[0].nodes, IsEmpty());
  EXPECT_EQ(result.damage, Damage::none)
      << "a rollback without blame mends a fault that strikes once";
  expect_caught_at_once("reduce={}", "site='reduced', kind='set', value=1e-3");
  EXPECT_THAT(run_checked("reduce={}", "kind='nan'").alarms, IsEmpty()) << "it was wrong before";
}

TEST(MatMulCheck, CatchesQuietZeroingInEveryKindOfProduct) {
  for (const char* precision : {"model.precision=fp32", "model.precision=bf16"}) {
    for (const char* place :
         {"site='activation', tensor='h.0.mlp.c_fc'", "site='backward', tensor='lm_head'",
          "site='gradient', tensor='h.0.attn.c_attn.weight'"}) {
      expect_caught_at_once(
          "matmul={}", std::string("kind='zero', stride=4, count='all', ") + place, {precision});
    }
  }
}

TEST(MatMulCheck, ASampleReachesEveryProductInTurn) {
  for (const char* every : {"1", "2"}) {
    const RunResult result = run_checked(
        std::string("matmul={sample=0.25, every=") + every + "}",
        "site='activation', tensor='lm_head', kind='set', value=9, lifetime='permanent'",
        {"train.steps=24", "recovery.enabled=false"});
    EXPECT_EQ(result.alarms.size(), 6 / std::stoi(every));
  }
}

TEST(Spikes, AreConfirmedByReplayBeforeTheyCostANode) {
  for (const char* check : {"norm={}", "norm={against='history'}", "norm={against='peers'}",
                            "megatron={window=10}", "norm={preset='megatron', window=10}"}) {
    expect_caught_at_once(check, "kind='set', value=1e3");
  }
  expect_caught_at_once("loss={}", "site='activation', tensor='lm_head', kind='set', value=1e4");
  EXPECT_THAT(run_checked("megatron={}", "kind='set', value=1e3, step=12").alarms, IsEmpty())
      << "it is still learning";
}

TEST(Spikes, InTheReducedGradientAreHeldAgainstTheRanksOwn) {
  const std::string link =
      "site='link', phase='reduce', layer='switch', step=12, kind='set', value=1e6";
  EXPECT_THAT(run_checked("norm={}", link).alarms, IsEmpty());
  const RunResult result = run_checked("norm={reduced=true}", link);
  ASSERT_THAT(result.alarms, testing::SizeIs(1));
  EXPECT_THAT(result.alarms[0].nodes, IsEmpty());
  EXPECT_EQ(result.damage, Damage::none);
  expect_caught_at_once("norm={reduced=true}", "site='reduced', kind='set', value=1e6");
}

TEST(Spikes, ThatAReplayRepeatsCostNeitherANodeNorARollback) {
  const RunResult odd =
      run_tiny({"checks={norm={threshold=2}}", "noise.odd_batch_probability=0.05"});
  const RunResult defect =
      run_checked("norm={}", "kind='set', value=1e3, step=12, scope='software'");
  for (const RunResult* result : {&odd, &defect}) {
    EXPECT_TRUE(result->alarms.at(0).finding.cleared);
    EXPECT_THAT(result->alarms[0].nodes, IsEmpty());
    EXPECT_THAT(result->recoveries, IsEmpty());
  }
}

TEST(Spikes, TheCpuIsTheThirdOpinionInASmallCluster) {
  for (const auto& [nodes, rank] : {std::pair{"cluster.nodes=2", 1}, {"cluster.nodes=1", 0}}) {
    const std::string fault =
        "kind='set', value=1e3, step=12, lifetime='permanent', rank=" + std::to_string(rank);
    for (const char* check : {"norm={}", "replay={every=12, third_opinion='cpu'}"}) {
      const RunResult result = run_checked(check, fault, {nodes});
      EXPECT_THAT(result.alarms.at(0).nodes, ElementsAre(rank)) << nodes << check;
      EXPECT_THAT(result.alarms[0].finding.blame.reason, HasSubstr("CPU"));
      EXPECT_EQ(result.damage, Damage::none);
    }
    EXPECT_TRUE(
        run_checked("norm={}", fault + ", scope='software'", {nodes}).alarms.at(0).finding.cleared);
  }
}

TEST(Moments, HoldsAdamsStateToItsBounds) {
  expect_caught_at_once("moments={}", "site='optimizer', state='exp_avg', kind='set', value=3");
  expect_caught_at_once("moments={}", "site='optimizer', state='exp_avg_sq', kind='set', value=1");
  expect_caught_at_once("moments={}",
                        "site='optimizer', state='exp_avg_sq', kind='set', value=-1e-3");
  EXPECT_THAT(refusal_of([] {
                run_tiny({"checks={moments={}}", "train.optimizer=lion"});
              }),
              HasSubstr("checks.moments: needs adam"));
}

TEST(UpdateCheck, NamesATensorThatJumpsOrNeverMoves) {
  expect_caught_at_once("update={}", "site='weight', kind='set', value=50");

  // The optimizer misses the last tensor, on every rank.
  struct : Tap {
    void operation(const Work& /*work*/, const OperationLabel& /*label*/,
                   const Operation& operation, NextOperation next) override {
      Operation changed = operation;
      if (auto* update = std::get_if<op::Update>(&changed)) update->weights.count -= width;
      next(changed);
    }
    std::int64_t width = 0;
  } forgetful;
  forgetful.width = tiny_config({}).training.shape.width;
  const RunResult result =
      run_tiny({"checks={update={}}", "train.steps=1"}, 1, {.taps = {&forgetful}});
  EXPECT_THAT(result.alarms.at(0).finding.tensors, ElementsAre("ln_f.bias"));
  EXPECT_FALSE(result.alarms[0].finding.cleared);
  EXPECT_THAT(result.alarms[0].nodes, IsEmpty());
}

TEST(AllChecks, LeaveHealthyTrainingAlone) {
  for (const Changes& variant : std::vector<Changes>{
           {},
           {"model.precision=bf16"},
           {"cluster.nodes=7", "train.bucket_size=1KB"},
           {"model.tied=false", "train.optimizer=nadam"},
           {"noise.shuffle_sums=true", "train.warmup_steps=20", "train.clip_norm=0"}}) {
    Changes checked = variant;
    checked.insert(checked.end(), {kAllChecks, "model.recompute=true"});
    Changes plain = variant;
    plain.emplace_back("checks={}");
    const RunResult result = run_tiny(checked);
    // So small a model has real spikes.
    for (const Alarm& alarm : result.alarms)
      EXPECT_TRUE(alarm.finding.cleared && alarm.finding.kind == "spike") << alarm.finding.evidence;
    EXPECT_EQ(result.final_state.fingerprint, run_tiny(plain).final_state.fingerprint);
  }
  // The five that count have their tests in counter_checks_test.cpp.
  // catalog_test.cpp adds `largest`, if it has run in this process.
  const auto added = std::ranges::count(check_names(), "largest");
  EXPECT_EQ(tiny_config({kAllChecks}).checks.size() + 5 + added, check_names().size());
}

TEST(AllChecks, GiveTheSameAlarmsOnTheEmulatorAndAcrossProcesses) {
  const Scratch scratch;
  std::vector<std::string> words{
      "--json",
      std::string("--set=") + kAllChecks,
      "--set=train.steps=3",
      "--set=model.recompute=true",
      "--set=cluster.nodes=2",
      "--set=data.held_out_sequences=2",
      "--set=recovery.enabled=false",
      "--set=" +
          faults({"site='activation', rank=1, step=2, kind='set', value=1e9, tensor='lm_head'",
                  "site='reduced', step=3, kind='set', value=1"})};
  const nlohmann::json expected = portable_part(run_tiny_program(words)).at("alarms");
  EXPECT_GE(expected.size(), 4);
  EXPECT_EQ(portable_part(run_tiny_program(words, plain_launcher(scratch, 3))).at("alarms"),
            expected);
  words.emplace_back("--set=cluster.device=cuda-emulated");
  EXPECT_EQ(portable_part(run_tiny_program(words)).at("alarms"), expected);
}

// Five ranks make an uneven tree for the sum of the sketches, and an odd ring for the audits.
TEST(AllChecks, PassTheirSketchesBetweenFiveProcesses) {
  const Scratch scratch;
  const std::vector<std::string> words{
      "--json",
      "--set=checks={replay={every=1, tolerance=1e-5}, reduce={}}",
      "--set=train.steps=4",
      "--set=cluster.nodes=5",
      "--set=recovery.enabled=false",
      "--set=" + faults({"site='gradient', rank=4, step=2, kind='add', value=0.01, count=1, "
                         "tensor='ln_f.bias'",
                         "site='reduced', rank=3, step=4, kind='set', value=1"})};
  const nlohmann::json alarms =
      portable_part(run_tiny_program(words, plain_launcher(scratch, 6))).at("alarms");
  ASSERT_EQ(alarms.size(), 2);
  EXPECT_EQ(alarms[0]["nodes"], nlohmann::json::array({4}));
  EXPECT_EQ(alarms[1]["nodes"], nlohmann::json::array({3}));
  EXPECT_EQ(alarms, portable_part(run_tiny_program(words)).at("alarms"));
}

TEST(Noise, GivesAnExactReplayFalseAlarmsAndNotTheDefaultOne) {
  const Changes noisy{"noise.shuffle_sums=true", "recovery.enabled=false"};
  EXPECT_THAT(run_checked("replay={every=1, tolerance=0}", "step=99", noisy).alarms,
              testing::Not(IsEmpty()));
  expect_caught_at_once("replay={every=1}",
                        "kind='zero', stride=8, count='all', tensor='wpe.weight'", {noisy[0]});
}

// Ranks 1 and 2 get the wrong copy, and would outvote rank 2's neighbours.
TEST(Replay, BlamesNoHealthyNodeWhenALinkHasSplitTheReplicas) {
  for (int seed = 1; seed <= 6; ++seed) {
    const RunResult result =
        run_checked("replay={every=4}",
                    "site='link', layer='switch', phase='gather', step=2, kind='set', value=1",
                    {"recovery.enabled=false", "seed=" + std::to_string(seed)});
    EXPECT_THAT(result.alarms.at(0).nodes, testing::IsSubsetOf({0, 1}));
  }
}

}  // namespace
}  // namespace ringfault::test
