#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "plan/plan_words.hpp"
#include "support/program.hpp"
#include "support/scratch.hpp"
#include "support/simulations.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

TEST(PlanCommand, PlansLlama3sScale) {
  auto words = plan_words({}, RINGFAULT_SOURCE_DIR "/scenarios/plan/llama3.toml");
  words.emplace_back("--monte-carlo=10");
  const auto json = json_of(words);
  const double wall = json["wall_seconds"];
  EXPECT_EQ(json["gpus"], 16384);
  // The paper reports over 90% effective training time, in a job without these checks.
  EXPECT_NEAR(json["goodput"].get<double>() * (1 + json["check_cost"].get<double>()), 0.92, 0.02);
  EXPECT_NEAR(json["fail_stops"], 413 * wall / (54 * 86400), 1e-6);
  EXPECT_NEAR(json["gpu_hours_lost"], 16384 * (wall / 3600 - 54 * 24), 30);
  EXPECT_NEAR(json["monte_carlo"]["goodput"], json["goodput"], 0.003);
  double causes = 0;
  for (const double hours : json["gpu_hours_lost_to"]) causes += hours;
  EXPECT_NEAR(causes, json["gpu_hours_lost"], 1e-3);
  const auto& doubled = json["sensitivity"][1]["figures"];
  EXPECT_NEAR(doubled["escapes"].get<double>() / json["escapes"].get<double>(), 2, 0.02);
}

TEST(PlanCommand, TakesItsStepAndCostsFromTheSimulator) {
  const auto json_for = [](const char* command, const char* checks) {
    // Fewer GPUs that fail more often, since the simulator's set-up grows with them.
    const std::string scenario = RINGFAULT_SOURCE_DIR "/scenarios/plan/100000-gpus.toml";
    return json_of({command, scenario, "--set=cluster.nodes=125", "--set=sim.engine=fast",
                    "--set=sim.jitter=0", "--set=plan.observed.gpus=164", "--set=plan.replays=true",
                    std::string("--set=checks=") + checks});
  };
  const auto plan = json_for("plan", "{replay={}}");
  const auto bare = json_for("sim", "{}");
  // A plan always has `nonfinite`, whose pass `replay` shares.
  const auto one = json_for("sim", "{nonfinite={}}");
  const auto both = json_for("sim", "{nonfinite={}, replay={every=1}}");
  EXPECT_NEAR(plan["step_seconds"], bare["mean_step_seconds"], 1e-9);
  EXPECT_NEAR(plan["checks"][0]["seconds"],
              both["mean_step_seconds"].get<double>() - one["mean_step_seconds"].get<double>(),
              1e-9);
}

TEST(PlanCommand, EndsWithTablesThatGiveTheSameFigures) {
  const Changes changes{"checks={replay={}, norm={threshold=7.5}}",
                        "plan.coverage={replay=0.5, norm=0.9}"};
  const Outcome text = run_program(small_plan(changes));
  EXPECT_THAT(text.out, testing::StartsWith("plan      Run "));
  const Scratch scratch;
  auto words = small_plan({changes[1]});
  words[1] = scratch.write("pasted.toml", text.out.substr(text.out.find("[train]")));
  const auto again = json_of(words);
  EXPECT_THAT(again["tables"].get<std::string>(), HasSubstr("threshold = 7.5"));
  EXPECT_EQ(again["as_given"]["goodput"], json_of(small_plan(changes))["goodput"]);
}

TEST(PlanCommand, TakesTheJobsSizeAsThresholdsDoes) {
  auto words = small_plan({"cluster.gpus_per_node=4"});
  words.insert(words.end(), {"--step-time=3s", "--gpus=12"});
  EXPECT_EQ(json_of(words),
            json_of(small_plan({"cluster={gpus_per_node=4, nodes=3}", "plan.step_time=3s"})));
  words.back() = "--gpus=13";
  EXPECT_THAT(run_program(words).err, HasSubstr("cluster.gpus_per_node, which is 4"));
}

TEST(PlanCommand, GivesTheSimulatorsLatencyHoweverShortTheJobIs) {
  for (const double probability : {1e-4, 1e-5, 1e-6}) {
    const auto json = json_of(small_plan({"checks={replay={every=20}}", "plan.fixed=['replay']",
                                          "plan.coverage.nonfinite=0",
                                          fmt::format("plan.fault_probability={}", probability)}));
    // Each audit has two chances.
    EXPECT_NEAR(json["mean_latency_steps"].get<double>() * 2 * probability / 20, 1, 1e-3);
  }
  EXPECT_TRUE(
      json_of(small_plan({"checks={replay={}}", "plan.coverage.replay=0"}))["mean_latency_steps"]
          .is_null());
}

TEST(PlanCommand, LeavesFixedIntervalsAlone) {
  const auto json =
      json_of(small_plan({"checks={nonfinite={every=3}, replay={}}", "train.checkpoint_every=77",
                          "plan.fixed=['nonfinite', 'checkpoint']"}));
  EXPECT_EQ(json["checkpoint_every"], 77);
  EXPECT_EQ(json["check_every"]["nonfinite"], 3);
}

TEST(PlanCommand, CarriesACampaignOverToOtherIntervalsAndSizes) {
  const Scratch scratch;
  const auto campaign = [&](const std::string& name, const char* lifetimes) {
    std::vector<std::string> words{"campaign", "/dev/null", "--threads=1", "--out",
                                   scratch.path(name)};
    for (const std::string& change : tiny_model()) words.push_back("--set=" + change);
    words.emplace_back(
        "--set=checks={replay={every=5}, fingerprint={every=5}, norm={threshold=1e6}}");
    words.push_back(fmt::format(
        "--set=campaign={{trials=16, horizon=6, sites=['gradient'], bits=[22], strides=[2], "
        "lifetimes={}, clean_steps=60, cost_steps=0}}",
        lifetimes));
    EXPECT_EQ(run_program(words).status, 0);
    return "plan.campaign=" + scratch.path(name);
  };
  const std::string both = campaign("both.h5", "['once', 'permanent']");
  const Changes all{both, "plan.trials=all",
                    "checks={replay={every=5}, fingerprint={every=5}, norm={threshold=1e6}}"};
  const auto json = json_of(small_plan(all));
  // Replay sees every wrong gradient that it meets, though it met few of those that came once.
  // Eight of eight has Wilson's lower bound 8 / (8 + 1.96^2).
  EXPECT_NEAR(json["checks"][0]["coverage"], 8 / (8 + 3.8415), 1e-5);
  EXPECT_EQ(json["checks"][1]["coverage"], 0);
  EXPECT_EQ(json["checks"][0]["false_alarm_chance"], 0);
  // 60 scores cannot tell the false alarms of `norm`.
  EXPECT_EQ(json["checks"][2]["false_alarm_basis"], "unknown");
  EXPECT_TRUE(json["checks"][2]["every"].is_null());
  EXPECT_THAT(run_program(small_plan(all)).err, HasSubstr("has only 8 trials that count"));
  for (const auto& [change, cause] :
       {std::pair<std::string, const char*>{"checks.seal={}", "did not run this check"},
        {"checks.norm.window=9", "measured it with"},
        {"plan.coverage.replay=1", "cannot go with a campaign"},
        {campaign("once.h5", "['once']"), "add \"permanent\""}}) {
    EXPECT_THAT(run_program(small_plan({both, "plan.trials=all", "plan.replays=true", change})).err,
                HasSubstr(cause));
  }
}

TEST(PlanCommand, RefusesWhatMakesNoSense) {
  for (const auto& [change, cause] :
       {std::pair{"plan.step_time=5", "with a unit"},
        {"plan.checkpoint_tme=1s", "did you mean 'checkpoint_time'"},
        {"plan.coverage.replai=1", "did you mean 'replay'"},
        {"plan.coverage.replay=90", "from 0 to 1"},
        {"plan.fixed=seal", "is not known"},
        {"plan.fixed=replay", "holds replay, but it needs a script"},
        {"plan.max_risk=5", "from 1e-12 to 1"},
        {"plan.measured=steps", "is not known"},
        {"plan.fault_probability={at_least=0.1, at_most=0.01}", "is above at_most"},
        {"train.checkpoint_every='30 weeks'", "a time with a unit"},
        {"plan.duration=1s", "must give from 1 to"},
        {"plan.campaign=absent.h5", "absent.h5"},
        {"recovery.enabled=false", "recovers from its alarms"},
        {"plan.observed.fail_stops=1e6", "would hardly end"}}) {
    const Outcome outcome = run_program(small_plan({change}));
    EXPECT_EQ(outcome.status, 2) << change;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST(PlanCommand, OtherCommandsPassOverItsTable) {
  EXPECT_THAT(sim_config({"plan.duration=1d"}).notes,
              testing::ElementsAre(HasSubstr("does not read")));
  EXPECT_THAT(tiny_config({"plan.duration=1d"}).training.notes,
              testing::Contains(HasSubstr("does not read")));
}

}  // namespace
}  // namespace ringfault::test
