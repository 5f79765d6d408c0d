#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "ringfault/campaign/summary.hpp"
#include "ringfault/campaign/trial_runner.hpp"
#include "ringfault/results/campaign_file.hpp"
#include "support/launch.hpp"
#include "support/program.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

// The shipped campaign, on a model that takes no time.
std::vector<std::string> small_field(const std::vector<std::string>& more) {
  std::vector<std::string> words{"campaign", "field"};
  for (const char* change :
       {"model.width=16", "model.heads=2", "model.kv_heads=1", "model.context=16", "model.layers=1",
        "train.steps=8", "campaign.trials=40", "campaign.clean_steps=8", "campaign.cost_steps=1",
        "cluster.device=cpu"})
    words.push_back(std::string("--set=") + change);
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

const nlohmann::json& row_named(const nlohmann::json& rows, const std::string& name) {
  return *std::ranges::find_if(rows,
                               [&](const nlohmann::json& row) { return row.at("name") == name; });
}

CampaignConfig first_firing_config(const Changes& changes) {
  Document document = Document::parse("");
  for (const Changes& list : {tiny_model(), changes}) {
    for (const std::string& change : list) document.set(change);
  }
  return CampaignConfig::read(document);
}

TEST(FirstFiring, TheChanceToSeeFollowsTheStepsInWhichChecksRun) {
  const std::vector<Comparison::Member> members{{0, 10, 1}, {1, 20, 1}, {2, 4, 0.5}, {3, 1, 1}};
  EXPECT_DOUBLE_EQ(chance_to_see(members, 0), 0);
  EXPECT_DOUBLE_EQ(chance_to_see(members, 0b0011), 0.1) << "every 20th step is a 10th";
  // Of 20 steps, the 10th and the 20th see it, and the 4th, 8th, 12th and 16th do half of the time.
  EXPECT_DOUBLE_EQ(chance_to_see(members, 0b0101), 4.0 / 20);
  EXPECT_DOUBLE_EQ(chance_to_see(members, 0b1001), 1);
}

TEST(FirstFiring, TheFieldCampaignScoresEverySetAndSurvivesItsFile) {
  const Scratch scratch;
  const nlohmann::json summary = json_of(small_field({"--out", scratch.path("whole.h5")}));
  const nlohmann::json& first = summary.at("first_firing");
  std::map<std::string, int> sites;
  int material = 0, detected = 0;
  CampaignFile(scratch.path("whole.h5")).for_each(kTrials, [&](CampaignRecord&& trial) {
    ++sites[trial.site];
    EXPECT_GE(trial.step, 7);
    EXPECT_THAT(trial.fault, testing::Not(testing::ContainsRegex("down_proj.*recomputed")));
    const FirstFiring firing = trial.first_firing.value();
    material += firing.finite == 1 && firing.shift >= 0.25 ? 1 : 0;
    detected += firing.finite == 1 && firing.shift >= 0.25 && firing.detected == 1 ? 1 : 0;
  });
  EXPECT_EQ(sites, (std::map<std::string, int>{{"unit", 28}, {"saved", 6}, {"nonlinear", 6}}));
  EXPECT_EQ(first.at("trials"), material);
  EXPECT_EQ(first.at("detected"), detected);
  EXPECT_GT(detected, 0.7 * material);
  EXPECT_GT(material, 20);
  // An audit of the very step sees whatever changed the gradient, and it comes in one step of 20.
  EXPECT_GT(row_named(first.at("checks"), "replay").at("share"), 0.8);
  EXPECT_NEAR(row_named(first.at("sets"), "HyperPod's three").at("share"),
              row_named(first.at("checks"), "replay").at("share").get<double>() / 20, 1e-12);
  EXPECT_EQ(row_named(first.at("checks"), "fingerprint").at("share"), 0);

  for (const char* shard : {"0", "1"})
    json_of(small_field({"--shard", shard + std::string("/2"), "--out", scratch.path(shard)}));
  const nlohmann::json merged =
      json_of({"campaign", "--merge", scratch.path("0"), scratch.path("1")});
  EXPECT_EQ(merged.at("digest"), summary.at("digest"));
  EXPECT_TRUE(merged.at("first_firing").at("sets").at(0).contains("cost"));
  EXPECT_EQ(json_of({"replay", scratch.path("whole.h5"), "--trial=5"}).at("same"), true);
  const Outcome report =
      run_program({"report", scratch.path("whole.h5"), "--out", scratch.path("page.html")});
  EXPECT_THAT(report.out,
              testing::HasSubstr(fmt::format("confirmed {} on the right node", detected)));
  EXPECT_THAT(report.out, testing::Not(testing::HasSubstr("did harm")));
  EXPECT_THAT(report.out, testing::HasSubstr("megatron had too little history"));
  EXPECT_EQ(
      json_of({"thresholds", scratch.path("whole.h5")}).at("set").at("all_trials").at("trials"),
      material);
  EXPECT_THAT(
      run_program({"plan", "llama3", "--set=plan.campaign=" + scratch.path("whole.h5")}).out,
      testing::HasSubstr("silent and material first firings"));
}

// A trial copies the healthy GPUs' passes, where a run computes them all.
TEST(FirstFiring, ATrialHasTheBitsAndTheBlameOfAWholeRun) {
  const CampaignConfig config = first_firing_config(
      {"model.recompute=true", "train.steps=5", "data.held_out_sequences=2",
       "checks={replay={every=1}, matmul={}, recompute={}, fingerprint={every=1}}",
       "campaign={first_firing=true, kinds=['zero', 'flip']}",
       "campaign.sites=['unit', 'saved', 'nonlinear', 'backward', 'gradient']"});
  LocalMachine local(config.run);
  const Baseline baseline(config, local.machine(), {4, 5}, [] {});
  TrialRunner runner(config, baseline, local.machine());
  for (std::int64_t number = 0; number < 20; ++number) {
    const CampaignRecord trial = runner.run(number, [] {});
    Document scenario = Document::parse(config.scenario_of(trial));
    const RunResult whole = run(RunConfig::read(scenario), local.machine());
    EXPECT_EQ(trial.fingerprint, hex(whole.final_state.fingerprint)) << trial.fault;
    EXPECT_EQ(trial.first_firing.value().detected == 1,
              blame_only(whole.alarms, static_cast<Node>(trial.rank)))
        << trial.fault;
  }
}

TEST(FirstFiring, AShiftIsInRootMeanSquaresOfItsTensor) {
  // The gains of a norm start as ones.
  const RunConfig config =
      tiny_config({faults({"site='weight', tensor='ln_f.weight', kind='set', value=1.5",
                           "site='gradient', kind='inf'"})});
  LocalMachine local(config);
  Trainer trainer(config.training, local.machine());
  Injector injector(config.faults, config.training);
  trainer.taps().attach(injector);
  trainer.run_step(1);
  injector.collect(trainer);
  EXPECT_THAT(injector.first_shifts(), testing::ElementsAre(0.5, HUGE_VAL));
}

// Each of many real runs goes on from its fault's first firing to the alarm.
TEST(FirstFiring, TheArithmeticOfRareFaultsHoldsInLongRuns) {
  constexpr double kRate = 0.1;
  constexpr int kRuns = 400;
  const std::string checks = "checks={matmul={sample=0.13}, replay={every=7}}";
  const std::string fault =
      "site='activation', tensor='lm_head', kind='scale', factor=1.5, count=30";
  const Changes model{"cluster.nodes=3",     "model.width=4",    "model.context=3",
                      "train.micro_batch=1", "train.steps=2000", checks};
  const std::vector<Comparison::Member> members{{0, 1, 0.13}, {1, 7, 1}};
  const double predicted =
      steps_before_the_alarm(kRate, chance_to_see(members, 0b11), chance_to_see(members, 0b10));
  double total = 0;
  for (int stream = 0; stream < kRuns; ++stream) {
    Changes changes = model;
    changes.push_back(faults({fmt::format("{}, lifetime='intermittent', probability={}, stream={}",
                                          fault, kRate, stream)}));
    const RunConfig config = tiny_config(changes);
    LocalMachine local(config);
    Trainer trainer(config.training, local.machine());
    Injector injector(config.faults, config.training);
    trainer.taps().attach(injector);
    Monitor monitor(config.checks, trainer, Flow::go_on);
    trainer.taps().attach(monitor);
    Step first = 0, step = 0;
    while (first == 0 || monitor.alarms().empty()) {
      ASSERT_LT(step, 2000);
      trainer.run_step(++step);
      const std::span<const Injection> fresh = injector.collect(trainer);
      if (first == 0 && !fresh.empty() && !fresh.front().audit) first = step;
    }
    total += static_cast<double>(step - first);
  }
  // The times are close to exponential, with a deviation of 1.3 times their mean.
  EXPECT_NEAR(total / kRuns, predicted, 3 * 1.3 * predicted / std::sqrt(kRuns));
}

TEST(FirstFiring, TheFieldCampaignScoresTheRecommendedChecks) {
  const auto checks_of = [](const std::string& name) {
    Document document = Document::load(RINGFAULT_SOURCE_DIR "/scenarios/campaigns/" + name);
    std::vector<std::tuple<std::string, Step, double, double>> checks;
    const CampaignConfig config = CampaignConfig::read(document);
    checks.reserve(config.run.checks.size());
    for (const CheckConfig& check : config.run.checks)
      checks.emplace_back(check.name, check.every, check.sample, check.limit.threshold);
    return checks;
  };
  EXPECT_EQ(checks_of("field.toml"), checks_of("recommended.toml"));
}

TEST(FirstFiring, RefusesWhatItCannotScore) {
  const auto refusal = [](const Changes& changes) {
    return refusal_of([&] { first_firing_config(changes); });
  };
  EXPECT_THAT(refusal({"campaign={first_firing=true, lifetimes=['permanent']}"}),
              testing::HasSubstr("once"));
  EXPECT_THAT(refusal({"campaign={first_firing=true, sites=['weight']}"}),
              testing::HasSubstr("a later check"));
  EXPECT_THAT(refusal({"campaign.first_firing=true", "recovery.enabled=true"}),
              testing::HasSubstr("one step"));
  EXPECT_THAT(refusal({"campaign.compare=[{name='x', checks={}}]"}),
              testing::HasSubstr("needs first_firing"));
}

}  // namespace
}  // namespace ringfault::test
