// What a plan says of a real job. The counts of trials are those in docs/results.md.
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <set>

#include "plan/plan_words.hpp"
#include "support/program.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using Names = std::set<std::string>;

constexpr const char* kFieldResults = RINGFAULT_SOURCE_DIR "/scenarios/campaigns/field.h5";

// 64 GPUs with as many silent faults as 4,096 have.
std::vector<std::string> job_with(Changes changes) {
  changes.insert(
      changes.begin(),
      {"cluster={nodes=8, gpus_per_node=8}", "model.recompute=true", "sim.matmul_share=0.03",
       "train.checkpoint_every=450", "plan={step_time='4s', duration='60d', fixed=['checkpoint']}",
       "plan.observed={gpus=256, time='54d', fail_stops=413, silent_faults=6}"});
  return plan_words(changes);
}

Names checks_in(const nlohmann::json& plan) {
  Names names;
  for (const auto& check : plan.at("check_every").items()) names.insert(check.key());
  return names;
}

TEST(Decision, RestsOnThePublishedFieldCampaign) {
  const auto plan = json_of(job_with({}));
  EXPECT_EQ(plan["campaign"]["digest"], "cfa73d4bf014992a");
  EXPECT_EQ(plan["coverage_trials"], 334);
  ASSERT_EQ(plan["sample"], 1);
  // From outside the kernel the checks miss 1 of 235 in a unit, and 3 of 45 in a nonlinear
  // function.
  const double missed_firings = 235.0 / 334 * 1 / 234 + 45.0 / 334 * 3 / 42;
  for (const auto& gpu : plan["bad_gpu"]) {
    EXPECT_NEAR(gpu["seen_at_once"], 330.0 / 334, 1e-12);
    EXPECT_NEAR(gpu["unseen_steps"].get<double>() / gpu["errs_once_in"].get<double>(),
                missed_firings, 1e-4);
    // Wilson's interval of 330 in 334.
    EXPECT_NEAR(gpu["seen_at_once_interval"][0], 0.970, 0.01);
    EXPECT_NEAR(gpu["seen_at_once_interval"][1], 0.995, 0.005);
  }
  // A GPU that errs once in a million steps is not found again in time.
  EXPECT_NEAR(plan["bad_gpu"][2]["escape_chance"], 4.0 / 334, 0.001);

  const auto own = json_of(job_with({std::string("plan.campaign=") + kFieldResults}));
  EXPECT_EQ(own["tables"], plan["tables"]);
  EXPECT_EQ(own["unseen_corruption_chance"], plan["unseen_corruption_chance"]);
}

TEST(Decision, NeverSeesASiteAtWhichNoCheckLooks) {
  const auto plan = json_of(job_with({"model.recompute=false"}));
  EXPECT_NEAR(plan["blind_share"], (54.0 + 45) / 334, 1e-12);
  EXPECT_GT(plan["escapes"], plan["silent_faults"].get<double>() * 99 / 334);
}

TEST(Decision, TakesOnlyChecksThatWorkInTheLayout) {
  const Names own_pass{"nonfinite", "matmul", "recompute", "attention"};
  const auto added_in = [&](const std::string& parallel) {
    Names names = checks_in(json_of(job_with(
        {"model={family='llama', layers=8, width=1024, heads=8, context=512, recompute=true}",
         "train.global_batch=256", "cluster.gpu=h100", "plan.replays=true", "sim={}", parallel})));
    for (const std::string& name : own_pass) EXPECT_EQ(names.erase(name), 1) << name;
    return names;
  };
  // The table of layouts in docs/pytorch.md.
  EXPECT_EQ(added_in("parallel={}"), (Names{"replay", "fingerprint", "reduce"}));
  EXPECT_EQ(added_in("parallel={sharding='full'}"), Names{"replay"});
  EXPECT_EQ(added_in("parallel={sharding='full', shards=8}"), (Names{"replay", "fingerprint"}));
  EXPECT_EQ(added_in("parallel={tensor=8}"), Names{"fingerprint"});
  EXPECT_EQ(added_in("parallel={pipeline=2}"), Names{"fingerprint"});
}

TEST(Decision, HasTheChecksThatThresholdsChooses) {
  const auto set = json_of({"thresholds", kFieldResults, "--gpus=64", "--step-time=4s"})["set"];
  EXPECT_EQ(checks_in(json_of(job_with({"plan.replays=true"}))), set["checks"].get<Names>());
  const Scratch scratch;
  auto pasted = job_with({});
  pasted[1] = scratch.write("pasted.toml", set["table"].get<std::string>());
  EXPECT_EQ(checks_in(json_of(pasted)), set["checks"].get<Names>());
}

TEST(Decision, KeepsToALimitOnTheCost) {
  const auto free = json_of(job_with({}));
  const auto limited = json_of(job_with({"plan.max_cost=0.02"}));
  EXPECT_GT(free["check_cost"], 0.04);
  EXPECT_LE(limited["check_cost"], 0.02);
  // One more hundredth of the products would cost 0.03%.
  EXPECT_GT(limited["check_cost"], 0.02 - 0.0003);
  EXPECT_GT(limited["unseen_corruption_chance"], free["unseen_corruption_chance"]);
  const Outcome impossible = run_program(job_with({"plan.max_cost=1e-5"}));
  EXPECT_EQ(impossible.status, 1);
  EXPECT_THAT(
      impossible.out,
      testing::StartsWith("limit     The limit of 0.001% on the checks' cost cannot be met"));
}

TEST(Decision, KeepsToALimitOnTheRisk) {
  const auto cheap = json_of(job_with({"plan.escape_cost=0"}));
  const auto limited = json_of(job_with({"plan.escape_cost=0", "plan.max_risk=0.05"}));
  EXPECT_GT(cheap["unseen_corruption_chance"], 0.2);
  EXPECT_LE(limited["unseen_corruption_chance"], 0.05);
  EXPECT_LT(limited["goodput"], cheap["goodput"]);
  const Outcome impossible = run_program(job_with({"plan.max_risk=1e-4"}));
  EXPECT_EQ(impossible.status, 1);
  EXPECT_THAT(impossible.out,
              testing::StartsWith("limit     The limit of 0.01% on the risk cannot be met"));
  auto words = job_with({"plan.escape_cost=0", "plan.max_risk=1e-4"});
  words.emplace_back("--json");
  EXPECT_LE(nlohmann::json::parse(run_program(words).out)["unseen_corruption_chance"],
            limited["unseen_corruption_chance"]);
}

TEST(Decision, MeetsALimitOnTheRiskThatADearEscapeMeets) {
  const auto risk_with = [](const char* change) -> double {
    const char* model =
        "model={family='llama', layers=32, width=4096, heads=32, "
        "kv_heads=8, mlp_width=14336, vocabulary=128256, context=8192}";
    return json_of(plan_words({"cluster={nodes=128, gpus_per_node=8, gpu='h100'}", "parallel={}",
                               "train.global_batch=2048", model,
                               "plan={replays=true, observed={fail_stops=826}}",
                               change}))["unseen_corruption_chance"];
  };
  ASSERT_LE(risk_with("plan.escape_cost=100"), 0.001);
  EXPECT_LE(risk_with("plan.max_risk=0.001"), 0.001);
}

TEST(Decision, PlansOtherSamplesAnewAndNamesANearTie) {
  const Changes sound{"links=[]", "sim.jitter=0"};
  auto words = plan_words(sound, RINGFAULT_SOURCE_DIR "/scenarios/plan/llama-70b.toml");
  EXPECT_THAT(run_program(words).out, testing::HasSubstr("is almost as good"));
  const auto other = json_of(words)["by_sample"][0];
  ASSERT_EQ(other["sample"], 0.01);
  words.emplace_back("--set=checks={matmul={sample=0.01}, recompute={}, attention={}}");
  EXPECT_NEAR(other["unseen_corruption_chance"], json_of(words)["unseen_corruption_chance"], 0.005);
}

TEST(Decision, OpensWithTheDefaultChecksThatTheScenarioOmits) {
  EXPECT_THAT(run_program(job_with({"checks.fingerprint.every=30min"})).out,
              testing::ContainsRegex(
                  "omitted .*lacks[ \n]+matmul,[ \n]+recompute[ \n]+and[ \n]+attention"));
}

TEST(Decision, DoesNotPayForProductsThatItCannotCheck) {
  const auto plan = json_of(job_with(
      {"model={family='llama', layers=8, width=1024, heads=8, context=512, precision='fp8'}",
       "train.global_batch=256", "cluster.gpu=h100", "sim={}"}));
  EXPECT_EQ(checks_in(plan).count("matmul"), 0);
  EXPECT_THAT(plan["left_out"].dump(), testing::HasSubstr("cannot check fp8 products"));
}

TEST(Decision, ItsIntervalsFollowFromTheCounts) {
  const auto plan = json_of(job_with({"checks={}", "plan.coverage={}", "plan.cost_error=3"}));
  ASSERT_NEAR(plan["blind_share"], 1, 1e-12);
  // Jeffreys's interval of a count of 6 is half of chi-squared's with 13 degrees of freedom.
  const double escapes_of_one = plan["escapes"].get<double>() / 6;
  EXPECT_NEAR(plan["unseen_corruption_chance_interval"][0],
              -std::expm1(-escapes_of_one * 5.009 / 2), 0.005);
  EXPECT_NEAR(plan["unseen_corruption_chance_interval"][1],
              -std::expm1(-escapes_of_one * 24.736 / 2), 0.005);
  EXPECT_NEAR(plan["check_cost_interval"][1].get<double>() / plan["check_cost"].get<double>(), 3,
              0.02);
  EXPECT_TRUE(plan["bad_gpu"][0]["unseen_steps"].is_null());
}

TEST(Decision, ASpreadOfRatesIsTheMeanOfItsRates) {
  const auto escapes = [](const std::string& rate) -> double {
    return json_of(job_with(
        {"guard.max_rollback=4500", "checks={matmul={sample=0.2}, recompute={}}",
         "plan.fixed=['checkpoint', 'matmul']", "plan.fault_probability=" + rate}))["escapes"];
  };
  double sum = 0;
  for (int i = 0; i < 6; ++i) sum += escapes(fmt::format("{}", std::pow(10, -5 + (i + 0.5) / 2)));
  EXPECT_NEAR(escapes("{at_least=1e-5, at_most=1e-2}") / (sum / 6), 1, 0.02);
}

TEST(Decision, TakesIntervalsAsTimes) {
  const Changes times{"train.checkpoint_every=30min", "checks.fingerprint.every=2min"};
  const auto given = json_of(job_with(times))["as_given"];
  EXPECT_EQ(given["checkpoint_every"], 450);
  EXPECT_EQ(given["check_every"]["fingerprint"], 30);
  EXPECT_THAT(run_program(job_with({"plan.background_write_time=1h"})).err,
              testing::HasSubstr("is 450 steps, but plan.background_write_time lasts 900"));
  const auto simulated =
      json_of({"sim", "/dev/null", "--set=cluster.nodes=1", "--set=sim.compute_time=4s",
               "--set=" + times[0], "--set=" + times[1]});
  EXPECT_EQ(simulated["checks"][0]["every"], 30);
}

TEST(Decision, SaysWhatWasMeasuredAndWhichAssumptionMattersMost) {
  const auto basis_of = [](const nlohmann::json& plan, const char* name) -> std::string {
    for (const auto& input : plan["inputs"]) {
      if (input["input"] == name) return input["basis"];
    }
    return "absent";
  };
  const auto plan = json_of(job_with({"plan.restart_time=2h", "plan.measured=['observed']"}));
  EXPECT_EQ(basis_of(plan, "coverage"), "measured");
  EXPECT_EQ(basis_of(plan, "fail_stops"), "measured");
  EXPECT_EQ(basis_of(plan, "step_time"), "assumed");
  EXPECT_EQ(plan["matters_most"]["cost"]["input"], "restart_time");
  const auto told = json_of(job_with({"plan.restart_time=2h", "plan.measured=['restart_time']"}));
  EXPECT_EQ(basis_of(told, "restart_time"), "measured");
  EXPECT_EQ(told["matters_most"]["cost"]["input"], "fail_stops");
}

TEST(Decision, GivesTheSimulatorsCostOfEachLink) {
  const std::string job = RINGFAULT_SOURCE_DIR "/scenarios/plan/llama-70b.toml";
  // Each step is simulated, since the job is short.
  const auto links = json_of({"plan", job, "--set=plan.duration=30min"})["links"];
  const auto simulated =
      json_of({"sim", job, "--set=sim.steps=" + links["steps"].dump(), "--set=sim.engine=fast"});
  EXPECT_GT(links["link_slowdown"], 0);
  EXPECT_NEAR(links["link_slowdown"], simulated["link_slowdown"], 1e-9);
  ASSERT_EQ(links["link_costs"].size(), 3);
  for (int i = 0; i < 3; ++i)
    EXPECT_NEAR(links["link_costs"][i]["slowdown"], simulated["link_costs"][i]["slowdown"], 1e-9);
}

TEST(Decision, WritesItsSettingsAndNeverOverAnInput) {
  const Scratch scratch;
  auto words = job_with({});
  words.push_back("--settings=" + scratch.path("guard.toml"));
  const auto plan = json_of(words);
  std::ifstream file(scratch.path("guard.toml"));
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(file), {}),
            plan["tables"].get<std::string>());
  EXPECT_THAT(run_program(words).err, testing::HasSubstr("--force"));
  words[1] = scratch.path("guard.toml");
  words.emplace_back("--force");
  EXPECT_THAT(run_program(words).err, testing::HasSubstr("one of the files to read"));
}

}  // namespace
}  // namespace ringfault::test
