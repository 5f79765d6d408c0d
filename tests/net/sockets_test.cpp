#include <nlohmann/json.hpp>

#include "ringfault/core/text.hpp"
#include "ringfault/net/launcher.hpp"
#include "ringfault/run/job_info.hpp"
#include "support/launch.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

class WithoutMpi : public testing::Test {
 protected:
  Outcome run_and_signal(const char* signal) {
    const std::string checkpoint = scratch_.path("kept/step-00000010.safetensors");
    return run_tiny_program(
        {"--set=train.steps=1000000", "--set=cluster.timeout=3s",
         "--set=train.keep_checkpoints=500", "--set=train.checkpoint_dir=" + scratch_.path("kept")},
        plain_launcher(scratch_, 5, signal_when("RANK", 2, checkpoint, signal)));
  }

  Scratch scratch_;
};

TEST_F(WithoutMpi, AnyNumberOfProcessesGivesWhatOneGives) {
  for (const int nodes : {1, 3, 6}) {
    const std::vector<std::string> words{
        "--json", "--set=cluster.nodes=" + std::to_string(nodes), "--set=train.bucket_size=5KB",
        "--set=" + faults({"rank=0, step=14, kind='nan', lifetime='permanent'"})};
    const Outcome spread = run_tiny_program(words, plain_launcher(scratch_, nodes + 1));
    EXPECT_EQ(portable_part(spread), portable_part(run_tiny_program(words))) << nodes;
    EXPECT_THAT(spread.out, HasSubstr("TCP, started by torchrun"));
  }
}

TEST_F(WithoutMpi, SlurmsVariablesStartAJob) {
  const std::string as_slurm =
      "export SLURM_PROCID=$RANK SLURM_STEP_NUM_TASKS=$WORLD_SIZE SLURM_STEP_NUM_NODES=2 "
      "SLURM_JOB_ID=$MASTER_PORT SLURM_STEP_NODELIST='127.0.0.[1-2]'; unset RANK WORLD_SIZE";
  const Outcome outcome = run_tiny_program({"--json"}, plain_launcher(scratch_, 5, as_slurm));
  EXPECT_EQ(portable_part(outcome), portable_part(run_tiny_program({"--json"})));
  EXPECT_THAT(outcome.out, HasSubstr("TCP, started by srun"));
}

TEST_F(WithoutMpi, AStuckProcessIsNamed) {
  const Outcome outcome = run_and_signal("STOP");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err,
              testing::ContainsRegex("no answer from rank 2 .process 2, node 2, [^)]*.\n"));
}

TEST_F(WithoutMpi, EveryProcessNamesTheOneThatWasKilled) {
  const std::string errors = run_and_signal("KILL").err;
  int named = 0;
  for (const std::string_view line : split(errors, '\n')) {
    named += line.starts_with("ringfault: rank 2 (process 2") ? 1 : 0;
  }
  EXPECT_EQ(named, 4) << errors;
}

TEST_F(WithoutMpi, AProcessThatNeverStartsIsNamed) {
  const auto without = [&](const std::string& rank) {
    return run_tiny_program({"--set=cluster.timeout=1s"},
                            plain_launcher(scratch_, 5, "[ $RANK != " + rank + " ] || exit 0"));
  };
  EXPECT_THAT(without("3").err, HasSubstr("process 3 did not join the job"));
  EXPECT_THAT(without("0").err, HasSubstr("process 0 did not answer at 127.0.0.1"));
}

TEST_F(WithoutMpi, AProcessWithOtherInputIsRefusedAndNotBlamed) {
  const std::string text(3000, 'a');
  const auto where_one_has = [&](const std::string& change) {
    return run_tiny_program(
        {"--set=data.path=" + scratch_.write("text", text)},
        plain_launcher(scratch_, 5, "[ $RANK != 1 ] || set -- \"$@\" --set=" + change));
  };
  EXPECT_EQ(where_one_has("data.path=" + scratch_.write("copy", text)).status, 0);
  EXPECT_THAT(where_one_has("data.path=" + scratch_.write("stale", "b" + text.substr(1))).err,
              testing::ContainsRegex("but rank 1 .* has data of fingerprint"));
  EXPECT_THAT(where_one_has("train.learning_rate=0.5").err,
              testing::ContainsRegex("but rank 1 .* has in its scenario 'learning_rate = 0.5'"));
}

TEST(Launcher, RefusesVariablesThatMakeNoSense) {
  const Outcome bad_rank = run_tiny_program({}, "WORLD_SIZE=5 LOCAL_WORLD_SIZE=5 RANK=5");
  EXPECT_EQ(bad_rank.status, 2);
  EXPECT_THAT(bad_rank.err, HasSubstr("RANK must be from 0 to 4, not '5'"));
  EXPECT_THAT(run_tiny_program({}, "MASTER_ADDR= WORLD_SIZE=5 RANK=0").err,
              HasSubstr("has no MASTER_ADDR"));
  EXPECT_EQ(run_tiny_program({}, "RINGFAULT_LAUNCHER=none WORLD_SIZE=5 RANK=0").status, 0);
}

TEST(Launcher, FindsTheFirstHostOfASlurmList) {
  EXPECT_EQ(first_host_in("gpu[03-05,9],cpu1"), "gpu03");
  EXPECT_EQ(first_host_in("a,b[1-2]"), "a");
  EXPECT_EQ(first_host_in("ip-10-1-[7,9]-[20-21].x"), "ip-10-1-7-20.x");
  EXPECT_THROW(first_host_in("gpu[1"), InputError);
}

TEST(Launcher, WarnsOfANodeThatLiesOnTwoHosts) {
  const auto doubt = [](const char* second, const char* third) {
    const std::vector<PeerInfo> places{
        {{0, 0}, "a"}, {{0, 1}, second}, {{1, 0}, third}, {{1, 1}, "b"}};
    return doubt_about(places).value_or("");
  };
  EXPECT_EQ(doubt("a", "b"), "");
  EXPECT_THAT(doubt("b", "a"), HasSubstr("node 0 has processes on both a and b"));
}

}  // namespace
}  // namespace ringfault::test
