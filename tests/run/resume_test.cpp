#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <fstream>

#include "ringfault/core/text.hpp"
#include "support/restarts.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

#ifdef RINGFAULT_SANITIZE
constexpr int kBreakStride = 23;
#else
constexpr int kBreakStride = 3;
#endif

std::string one_process(const Scratch& /*scratch*/, const std::string& leader) {
  return leader + ";";
}

class Resume : public testing::Test {
 protected:
  Changes in_folder(Changes changes) const {
    changes.push_back("train.checkpoint_dir=" + scratch_.path("kept"));
    return changes;
  }
  RunResult resume(const Changes& changes, RunOptions options = {}) const {
    options.resume = true;
    return run_tiny(in_folder(changes), 1, options);
  }

  Scratch scratch_;
};

TEST_F(Resume, AfterAKillAtAnyPointGivesTheUnbrokenRun) {
  EXPECT_GE(expect_unbroken_results("KILL_AT", kBreakStride, 1000, one_process), 5);
}

TEST_F(Resume, AfterAFullDiskGivesTheUnbrokenRun) {
  EXPECT_GE(expect_unbroken_results("FULL_AT", 3 * kBreakStride + 1, 1000, one_process), 2);
}

TEST_F(Resume, ARunThatStopsAtItsAlarmEndsAlikeIfItIsKilledInTheDiagnosis) {
  const auto run_in = [](const Scratch& scratch, const std::string& before) {
    return run_tiny_program(
        {"--json", "--resume", "--save-weights=" + scratch.path("w.safetensors"),
         "--set=train.checkpoint_dir=" + scratch.path("kept"), "--set=cluster.spare_nodes=0",
         "--set=checks={replay={every=8}}", "--set=recovery.retests=1",
         "--set=" + faults({"rank=1, step=3, bit=22, lifetime='permanent'"})},
        before);
  };
  const nlohmann::json unbroken = nlohmann::json::parse(run_in(scratch_, "").out);
  ASSERT_EQ(unbroken.at("steps"), 7) << "a step that no checkpoint holds";
  for (int point = 1; point < 500; point += 2) {
    const Scratch scratch;
    run_in(scratch, fmt::format("export KILL_AT={} LD_PRELOAD={} "
                                "ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0;",
                                point, RINGFAULT_BREAK_AT));
    if (!std::filesystem::exists(scratch.path("kept/recovery.state"))) continue;
    const nlohmann::json resumed = nlohmann::json::parse(run_in(scratch, "").out);
    EXPECT_EQ(resumed.at("resumed_at"), 0);
    for (const char* key : {"steps", "fingerprint", "final_loss", "held_out_loss", "stopped"})
      EXPECT_EQ(resumed.at(key), unbroken.at(key)) << key;
    EXPECT_TRUE(scratch.read("w.safetensors") == scratch_.read("w.safetensors"));
    return;
  }
  FAIL() << "no kill left an alarm";
}

TEST_F(Resume, PassesOverACheckpointWithAnyByteDamaged) {
  const std::uint64_t unbroken = run_tiny({}).final_state.fingerprint;
  run_tiny(in_folder({"train.stop_after=20"}));
  const std::string name = "kept/step-00000020.safetensors", sound = scratch_.read(name);
  std::vector<std::string> copies{"", sound.substr(0, sound.size() / 2), sound + "x",
                                  scratch_.read("kept/step-00000010.safetensors")};
  for (const std::size_t place :
       {std::size_t{0}, sound.find("updates") + 10, sound.find("wte"), sound.find("header_f"),
        sound.find("run_state"), sound.size() / 2, sound.size() - 1})
    copies.emplace_back(sound)[place] ^= 1;
  for (const std::string& copy : copies) {
    scratch_.write(name, copy);
    std::filesystem::remove(scratch_.path("kept/step-00000030.safetensors"));
    const RunResult result = resume({});
    EXPECT_EQ(result.resumed_at, 10);
    EXPECT_THAT(result.notes, testing::ElementsAre(HasSubstr("step-00000020.safetensors: ")));
    EXPECT_EQ(result.final_state.fingerprint, unbroken);
    EXPECT_EQ(scratch_.read(name + ".damaged"), copy);
  }
}

TEST_F(Resume, GoesBackToWhereTheReplicasWereAlike) {
  const Changes changes{"checks={}", "train.keep_checkpoints=1", "train.checkpoint_every=5",
                        faults({"site='weight', rank=2, step=12, bit=22"})};
  const RunResult unbroken = run_tiny(in_folder(changes));
  ASSERT_FALSE(unbroken.final_state.replicas_agree);
  const RunResult resumed = resume(changes);
  EXPECT_EQ(resumed.resumed_at, 10);
  EXPECT_THAT(resumed.notes, testing::ElementsAre(HasSubstr("replicas differed")));
  EXPECT_EQ(resumed.final_state.fingerprint, unbroken.final_state.fingerprint);
}

TEST_F(Resume, RefusesAnotherRunAndLeavesItsCheckpoints) {
  const std::string fault = faults({"step=5, bit=20"});
  run_tiny(in_folder({"train.schedule=cosine", fault}));
  const std::vector<std::string> names = scratch_.names("kept");
  for (const auto& [change, cause] :
       {std::pair{"seed=2", "belongs to another run"},
        {"train.learning_rate=0.5", "train.learning_rate was 0.01, and is now 0.5"},
        {"model.width=14", "another model"},
        {"faults.0.bit=3", "faults.0.bit was 20"},
        {"train.steps=40", "the schedule with it"},
        {"train.stop_after=15", "past the run's last step"}}) {
    EXPECT_THAT(refusal_of([&, text = change] {
                  resume({"train.schedule=cosine", fault, text});
                }),
                HasSubstr(cause));
  }
  EXPECT_EQ(scratch_.names("kept"), names);
  EXPECT_THAT(refusal_of([] { run_tiny({}, 1, {.resume = true}); }), HasSubstr("--resume needs"));
  const File other_run = File::lock_folder(scratch_.path("kept"));
  EXPECT_THROW(resume({}), RunError);
}

TEST_F(Resume, TakesMoreStepsAndOtherChecksAndStillKnowsItsDamage) {
  run_tiny(in_folder({"train.steps=20", faults({"step=5, bit=30"})}));
  const RunResult longer = resume({"checks={norm={}}"});
  EXPECT_EQ(longer.resumed_at, 20);
  EXPECT_NE(longer.damage, Damage::none);
  EXPECT_EQ(longer.final_state.fingerprint,
            run_tiny({faults({"step=5, bit=30"})}).final_state.fingerprint);
  EXPECT_NE(resume({"checks={norm={}}", "train.steps=40"}).damage, Damage::none);
}

TEST_F(Resume, WithoutASpareWaitsForAnotherMachine) {
  const std::vector<std::string> words{
      "--json",
      "--resume",
      "--set=cluster.spare_nodes=0",
      "--set=cluster.nodes=3",
      "--set=recovery.no_spare=restart",
      "--set=train.checkpoint_every=4",
      "--set=train.checkpoint_dir=" + scratch_.path("kept"),
      "--set=" + faults({"rank=0, step=14, bit=22, lifetime='permanent'"})};
  const auto start_on = [&](const std::string& hosts) {
    return run_tiny_program(
        words, plain_launcher(scratch_, 3,
                              "hosts=(" + hosts + "); export RINGFAULT_NODE_NAME=${hosts[$RANK]}"));
  };
  const Outcome first = start_on("a b c");
  ASSERT_EQ(first.status, 3) << first.err;
  EXPECT_EQ(
      nlohmann::json::parse(first.out).at("stopped").at("prepared").at("first_corrupted_step"), 14);
  EXPECT_EQ(scratch_.names("kept").back(), "step-00000012.safetensors");
  const std::string newest = scratch_.read("kept/step-00000012.safetensors");
  scratch_.write("kept/step-00000012.safetensors", "");
  EXPECT_EQ(start_on("a b c").status, 3) << "the blame outlives its checkpoint";
  scratch_.write("kept/step-00000012.safetensors", newest);
  EXPECT_THAT(start_on("d b a").err,
              HasSubstr("a was blamed in step 20 as node 0, and is in the job again as node 2"));
  const nlohmann::json second = portable_part(start_on("d b c"));
  EXPECT_EQ(second.at("resumed_at"), 12);
  EXPECT_EQ(second.at("alarms").size(), 1);
  EXPECT_EQ(second.at("fingerprint"), hex(run_tiny({"cluster.nodes=3"}).final_state.fingerprint));
}

TEST_F(Resume, TakesASpareThatTheScenarioHasGained) {
  const std::string fault = faults({"rank=1, step=14, bit=22, lifetime='permanent'"});
  const RunOptions here{.machines = {"here"}};
  EXPECT_EQ(resume({fault, "cluster.spare_nodes=0"}, here).damage, Damage::fatal);
  EXPECT_THROW(resume({fault, "cluster.spare_nodes=0"}, here), RunError);
  const RunResult result = resume({fault}, here);
  EXPECT_THAT(result.recoveries.at(0).spares, testing::ElementsAre(4));
  EXPECT_EQ(result.damage, Damage::none);
  EXPECT_THAT(refusal_of([&] {
                resume({fault, "cluster.spare_nodes=0"});
              }),
              HasSubstr("more spares"));
}

// A real fault does not come again on cue, so the resumed run has none.
TEST_F(Resume, AnswersAnAlarmThatTheJobDiedOf) {
  struct Death final : Tap {
    Flow inspect(Stage stage, Step step, Trainer& /*trainer*/) override {
      if (stage != Stage::own_gradient || step != 30) return Flow::go_on;
      // The storage fails in the walk back.
      std::filesystem::rename(checkpoint, checkpoint + ".away");
      std::filesystem::create_symlink("nowhere", checkpoint);
      return Flow::go_on;
    }
    std::string checkpoint;
  } death;
  death.checkpoint = scratch_.path("kept/step-00000010.safetensors");
  for (const std::string machine : {"same", "other"}) {
    std::filesystem::remove_all(scratch_.path("kept"));
    EXPECT_THROW(resume({faults({"rank=1, step=15, bit=30", "rank=1, step=30, bit=30"})},
                        {.taps = {&death}, .machines = {"same"}}),
                 RunError);
    EXPECT_THAT(scratch_.names("kept"), testing::Not(testing::Contains(HasSubstr("damaged"))));
    std::filesystem::rename(death.checkpoint + ".away", death.checkpoint);
    const RunResult result = resume({}, {.machines = {machine}});
    EXPECT_EQ(result.recoveries.at(0).resumed_from, 10);
    EXPECT_THAT(result.recoveries.at(0).spares, testing::ElementsAre(machine == "same" ? 4 : 1));
    EXPECT_EQ(result.final_state.fingerprint, run_tiny({}).final_state.fingerprint);
  }
}

TEST_F(Resume, ANewCheckVouchesForNoEarlierStep) {
  const std::string fault = faults({"rank=1, step=15, bit=25, lifetime='permanent'"});
  resume(
      {fault, "recovery.window=last_clean", "checks={replay={every=12}}", "train.stop_after=20"});
  const RunResult result =
      resume({fault, "recovery.window=last_clean", "checks={nonfinite={}, replay={every=12}}"});
  EXPECT_EQ(result.recoveries.at(0).resumed_from, 10);
}

TEST_F(Resume, RefusesOtherWeightsAndKeepsNoResultsOfAStop) {
  const std::string weights = scratch_.path("w.safetensors");
  const std::vector<std::string> words{"--resume",
                                       "--out=" + scratch_.path("r.h5"),
                                       "--set=model.weights=" + weights,
                                       "--set=cluster.spare_nodes=0",
                                       "--set=train.checkpoint_dir=" + scratch_.path("kept"),
                                       "--set=" + faults({"step=15, kind='nan'"})};
  run_tiny_program({"--save-weights", weights});
  EXPECT_THAT(run_tiny_program(words).out, HasSubstr("damage fatal"));
  EXPECT_THAT(run_tiny_program(words, "RINGFAULT_NODE_NAME=new").err, HasSubstr("pass --force"));
  std::filesystem::remove(scratch_.path("r.h5"));
  run_tiny_program({"--save-weights", weights, "--force", "--set=seed=2"});
  EXPECT_THAT(run_tiny_program(words).err, HasSubstr("model.weights has other contents"));
}

TEST_F(Resume, GoesOnFromACheckpointOfVersion010) {
  const std::filesystem::path fixtures = RINGFAULT_SOURCE_DIR "/tests/fixtures/0.1.0";
  std::filesystem::copy(fixtures / "step-00000005.safetensors", scratch_.path());
  const std::string scenario = fixtures / "scenario.toml";
  const nlohmann::json resumed =
      json_of({"run", scenario, "--resume", "--set=train.checkpoint_dir=" + scratch_.path()});
  EXPECT_EQ(resumed.at("resumed_at"), 5);
  EXPECT_EQ(resumed.at("first_loss"), nullptr);
  EXPECT_EQ(resumed.at("fingerprint"), "d411db56d6e6de00") << "as that version ended";
}

}  // namespace
}  // namespace ringfault::test
