#include <nlohmann/json.hpp>

#include <map>
#include <set>

#include "ringfault/campaign/summary.hpp"
#include "ringfault/core/text.hpp"
#include "support/launch.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

constexpr const char* kMixedCampaign =
    "campaign={trials=42, horizon=6, clean_steps=70, cost_steps=2, repeat_every=10, "
    "probability=0.5, strides=[0, 4], "
    "sites=['activation', 'backward', 'gradient', 'link', 'reduced', 'weight', 'optimizer'], "
    "kinds=['flip', 'random'], lifetimes=['once', 'intermittent', 'permanent']}";

class Campaign : public testing::Test {
 protected:
  static std::vector<std::string> words(const std::vector<std::string>& more) {
    std::vector<std::string> all{"campaign", "/dev/null"};
    for (const std::string& change : tiny_model()) all.push_back("--set=" + change);
    all.insert(all.end(),
               {std::string("--set=") + kMixedCampaign, "--set=data.held_out_sequences=4",
                "--set=checks={nonfinite={}, replay={every=5}, fingerprint={every=5}, norm={}}"});
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  static CampaignConfig config_of(const Changes& changes) {
    Document document = Document::parse("");
    for (const Changes& list : {tiny_model(), changes}) {
      for (const std::string& change : list) document.set(change);
    }
    return CampaignConfig::read(document);
  }

  static nlohmann::json outcome_of(nlohmann::json summary) {
    for (const char* key : {"trials_per_second", "cost", "repeats", "processes"})
      summary.erase(key);
    for (nlohmann::json& trial : summary.at("escapes")) trial.erase("device");
    return summary;
  }

  Scratch scratch_;
};

TEST_F(Campaign, DealsItsTrialsEvenly) {
  const CampaignConfig config = config_of(
      {"campaign={sites=['gradient', 'activation'], lifetimes=['once', 'permanent'], horizon=10}"});
  std::map<std::string, int> counts;
  std::set<Step> steps;
  for (std::int64_t number = 0; number < 4 * 96; ++number) {
    const CampaignRecord trial = config.draw(number);
    ++counts[trial.site + trial.lifetime + std::to_string(trial.bit)];
    steps.insert(trial.step);
  }
  EXPECT_EQ(counts.size(), 4 * 32);
  for (const auto& [cell, count] : counts) EXPECT_EQ(count, 3) << cell;
  EXPECT_EQ(*steps.begin(), 1);
  EXPECT_EQ(*steps.rbegin(), 20);

  const CampaignConfig published = config_of({"campaign={mix='published', sites=['gradient']}"});
  for (std::int64_t number = 0; number < 200; ++number) ++counts[published.draw(number).kind];
  EXPECT_EQ(counts["zero"], 102);
}

TEST_F(Campaign, GivesOneResultHoweverItIsRun) {
  const nlohmann::json expected = outcome_of(json_of(words({"--threads=1"})));
  EXPECT_EQ(expected.at("trials"), 42);
  EXPECT_EQ(expected.at("false_alarms").at(0).at("clean_steps"), 70);
  EXPECT_THAT(expected.at("suspected_corruption"), testing::IsEmpty());
  EXPECT_EQ(outcome_of(json_of(words({"--threads=3"}))), expected);
  const Outcome spread = run_program(words({"--json"}), plain_launcher(scratch_, 3));
  EXPECT_EQ(outcome_of(nlohmann::json::parse(spread.out)), expected) << spread.err;
  EXPECT_EQ(nlohmann::json::parse(spread.out).at("processes"), 3);

  std::vector<std::string> merge{"campaign", "--merge"};
  for (const char* shard : {"0", "1"}) {
    merge.push_back(scratch_.path(shard));
    json_of(words({std::string("--shard=") + shard + "/2", "--out", merge.back()}));
  }
  EXPECT_EQ(outcome_of(json_of(merge)), expected);
  merge.back() = scratch_.path("0");
  EXPECT_THAT(run_program(merge).err, HasSubstr("is shard 0/2, and so is"));
  merge.back() = scratch_.path("other");
  EXPECT_NE(json_of(words({"--set=seed=2", "-o", merge.back()})).at("digest"),
            expected.at("digest"));
  EXPECT_THAT(run_program(merge).err, testing::ContainsRegex("'seed = 2' where .* 'seed = 1'"));
  EXPECT_THAT(run_program({"run", merge.back()}).err, HasSubstr("is an HDF5 results file"));
  merge.pop_back();
  EXPECT_THAT(run_program(merge).err, HasSubstr("lacks 1 shard: 1/2"));
}

TEST_F(Campaign, GoesOnAfterAKillOrAFullDisk) {
  const std::string out = scratch_.path("r.h5");
  const nlohmann::json expected = outcome_of(json_of(words({})));
  // The limit is in blocks of 512 bytes, and cuts an entry in two.
  EXPECT_EQ(run_program(words({"--out", out}), "ulimit -f 21;").status, 3);
  EXPECT_THAT(run_program(words({"--out", out})).err, HasSubstr("pass --resume"));
  EXPECT_THAT(run_program(words({"--out", out, "--resume", "--set=seed=2"})).err,
              HasSubstr("another scenario"));
  const std::string kept = scratch_.read("r.h5.journal").substr(0, 8000);
  const std::string killer =
      scratch_.write("kill.sh", "(until [ $(stat -c %s " + out +
                                    ".journal) -gt 16000 ] || ! kill -0 $$; do sleep 0.002; done; "
                                    "kill -9 $$) &\nexec \"$@\"");
  EXPECT_EQ(run_program(words({"--out", out, "--resume", "--threads=1"}), "sh " + killer).status,
            128 + 9);
  EXPECT_TRUE(scratch_.read("r.h5.journal").starts_with(kept));
  EXPECT_EQ(outcome_of(json_of(words({"--out", out, "--resume"}))), expected);
  EXPECT_THAT(scratch_.names(), testing::ElementsAre("kill.sh", "r.h5"));
  EXPECT_EQ(outcome_of(json_of(words({"--out", out, "--resume"}))), expected) << "it is finished";
}

// `run` trains from step 1, and knows nothing of forks or early ends.
TEST_F(Campaign, ATrialIsTheRunOfItsScenario) {
  for (const char* recovery : {"--set=recovery.enabled=false", "--set=recovery.enabled=true"}) {
    const std::string out = scratch_.path("r.h5");
    json_of(words({"--out", out, "--force", recovery}));
    const CampaignFile file(out);
    Document document = Document::parse(file.scenario());
    const CampaignConfig config = CampaignConfig::read(document);
    std::set<std::string> damages;
    file.for_each(kTrials, [&](CampaignRecord&& trial) {
      Document scenario = Document::parse(config.scenario_of(trial));
      const RunConfig alone = RunConfig::read(scenario);
      const RunResult result = run(alone, LocalMachine(alone).machine());
      EXPECT_EQ(hex(result.final_state.fingerprint), trial.fingerprint) << trial.fault;
      EXPECT_EQ(name_of(result.damage), trial.damage) << trial.fault;
      for (std::size_t i = 0; i < alone.checks.size(); ++i) {
        EXPECT_EQ(std::ranges::count(result.alarms, alone.checks[i].name, &Alarm::check),
                  trial.checks[i].alarms)
            << trial.fault;
      }
      damages.insert(trial.damage);
    });
    EXPECT_GE(damages.size(), 2);
    EXPECT_EQ(json_of({"replay", out, "--trial=17"}).at("same"), true);
    EXPECT_EQ(run_program({"replay", out, "--trial=17", "--set=train.learning_rate=0.02"}).status,
              1);
    EXPECT_EQ(run_program({"replay", out, "--trial=42"}).status, 2);
  }
  EXPECT_THAT(run_program({"thresholds", scratch_.path("r.h5")}).err, HasSubstr("recovery on"));
}

TEST_F(Campaign, ItsCoverageIsWhatTheSchedulesOfTheChecksImply) {
  const nlohmann::json summary = json_of(
      words({"--set=campaign={trials=150, horizon=4, clean_steps=0, cost_steps=0, bits=[22], "
             "sites=['gradient'], tensors=['wpe.weight']}"}));
  const CampaignConfig config = config_of({"campaign.horizon=4"});
  int audited = 0;
  for (std::int64_t number = 0; number < 150; ++number)
    audited += config.step_of(number) % 5 == 0 ? 1 : 0;
  const nlohmann::json& replay = summary.at("coverage").at(1);
  EXPECT_EQ(replay.at("trials"), 150);
  EXPECT_EQ(replay.at("detected"), audited);
  EXPECT_EQ(replay.at("blamed_right"), audited);
  EXPECT_EQ(replay.at("median_latency"), 0);
  EXPECT_EQ(summary.at("coverage").at(2).at("detected"), 0);
  // Wilson's upper end for none in n is z^2 / (n + z^2).
  EXPECT_NEAR(summary.at("coverage").at(2).at("interval").at(1), 3.8415 / 153.8415, 1e-5);
}

TEST_F(Campaign, AnAlarmThatTheFaultFreeRunHasTooDetectsNothing) {
  const nlohmann::json summary = json_of(words(
      {"--set=checks={replay={every=1, tolerance=0}}", "--set=noise.shuffle_sums=true",
       "--set=train.micro_batch=3", "--set=campaign.trials=7", "--set=campaign.clean_steps=10"}));
  EXPECT_EQ(summary.at("any_check").at("detected"), 0);
  EXPECT_EQ(summary.at("false_alarms").at(0).at("alarms"), 10);
  EXPECT_GT(summary.at("any_check").at("blamed_wrong"), 0) << "but its blame still counts";
}

TEST_F(Campaign, ChoosesNoCheckForAlarmsThatItThenClears) {
  // All replicas get the wrong gradient alike, so `update` sees it and clears it.
  const std::string out = scratch_.path("r.h5");
  const nlohmann::json summary = json_of(
      words({"--out", out, "--set=checks={update={threshold=3}}", "--set=train.optimizer=sgd",
             "--set=train.clip_norm=0",
             "--set=campaign={trials=90, horizon=3, clean_steps=0, cost_steps=0, bits=[26]}",
             "--set=campaign.sites=['gradient']", "--set=campaign.strides=[1]",
             "--set=campaign.tensors=['wte.weight']"}));
  EXPECT_GT(summary.at("any_check").at("detected"), 0);
  EXPECT_EQ(summary.at("any_check").at("confirmed"), 0);
  EXPECT_THAT(json_of({"thresholds", out, "--all-trials"}).at("set").at("checks"),
              testing::ElementsAre("nonfinite", "replay", "fingerprint"));
  const nlohmann::json named =
      json_of({"thresholds", out, "--all-trials", "--checks=update"}).at("set").at("all_trials");
  EXPECT_EQ(named.at("detected"), summary.at("any_check").at("detected"));
  EXPECT_EQ(named.at("escapes").size(), 90);
}

TEST_F(Campaign, OneRankIsAsLoudAsItIsAgainstTheFaultFreeRun) {
  const nlohmann::json summary = json_of(
      words({"--set=cluster.nodes=1",
             "--set=campaign={trials=8, horizon=3, clean_steps=0, cost_steps=0, "
             "sites=['gradient'], bits=[30], lifetimes=['permanent'], tensors=['ln_f.bias']}"}));
  EXPECT_GT(summary.at("harmful").at("trials"), 0);
  EXPECT_EQ(summary.at("quiet").at("trials"), 0);
}

TEST_F(Campaign, DoesNotGoOnWithOtherWeights) {
  const std::string weights = scratch_.path("w.safetensors");
  const auto all =
      words({"--out", scratch_.path("r.h5"), "--resume", "--set=model.weights=" + weights});
  run_tiny_program({"--save-weights", weights});
  EXPECT_EQ(run_program(all, "ulimit -f 21;").status, 3);
  run_tiny_program({"--save-weights", weights, "--force", "--set=seed=2"});
  EXPECT_THAT(run_program(all).err, HasSubstr("is not the one that this campaign began with"));
}

TEST_F(Campaign, ItsReadersRefuseChangedRecordsAndTakeThoseOfVersion010) {
  const std::string old = scratch_.path("old.h5");
  const std::string unpack =
      "gzip -dc " RINGFAULT_SOURCE_DIR "/tests/fixtures/0.1.0/campaign.h5.gz >" + old + ";";
  EXPECT_EQ(run_program({"replay", old, "--trial=3"}, unpack).status, 0);
  EXPECT_EQ(json_of({"thresholds", old, "--all-trials"}).at("set").at("all_trials").at("trials"),
            6);
  std::string bytes = scratch_.read("old.h5");
  bytes[bytes.rfind("log_limit = 1")] = 'L';
  EXPECT_THAT(run_program({"thresholds", scratch_.write("bad.h5", bytes), "--all-trials"}).err,
              HasSubstr("do not match its digest"));
  // On an object without a number or a size, HDF5 itself would loop for ever.
  bytes.replace(bytes.find("GCOL") + 16, 16, 16, '\0');
  EXPECT_THAT(run_program({"thresholds", scratch_.write("bad.h5", bytes)}).err,
              HasSubstr("are damaged"));
}

TEST_F(Campaign, ATrialEndsOnceItsStateIsTheFaultFreeRunsAgain) {
  // With plain SGD and no clipping, the lowest bit of a gradient is lost in the update.
  const CampaignConfig config = config_of({"campaign={sites=['gradient'], bits=[0], horizon=20}",
                                           "train.optimizer=sgd", "train.clip_norm=0"});
  LocalMachine local(config.run);
  const Baseline baseline(config, local.machine(), {config.step_of(0) + 20}, [] {});
  Step steps = 0;
  const CampaignRecord trial =
      TrialRunner(config, baseline, local.machine()).run(0, [&] { ++steps; });
  EXPECT_EQ(trial.damage, "none");
  EXPECT_EQ(trial.changed, 1);
  EXPECT_EQ(steps, trial.step) << "the steps before it, and one";
}

TEST_F(Campaign, ReportsWorkThatDoesNotRepeat) {
  const CampaignConfig config =
      config_of({"campaign={trials=2, horizon=2, clean_steps=0, cost_steps=0}"});
  TrialWorkers workers(config.run.training, 2);
  Journal honest(std::nullopt, "");
  EXPECT_THAT(run_campaign(config, {}, workers, &honest, {}).suspected_corruption,
              testing::IsEmpty());
  EXPECT_NE(honest.get(Unit::trial, 0).device, honest.get(Unit::repeat, 0).device);

  CampaignRecord wrong = honest.get(Unit::trial, 0);
  wrong.loss_ratio += 1e-9;
  Journal corrupted(std::nullopt, "");
  corrupted.add(Unit::trial, wrong);
  EXPECT_THAT(run_campaign(config, {}, workers, &corrupted, {}).suspected_corruption,
              testing::ElementsAre(HasSubstr("trial 0 has one outcome")));

  Baseline baseline(config, workers.local_workers()[0].machine(), {config.step_of(0) + 2}, [] {});
  baseline.states[config.step_of(0) - 1] ^= 1U;
  TrialRunner runner(config, baseline, workers.local_workers()[1].machine());
  runner.run(0, [] {});
  EXPECT_EQ(runner.first_difference(), config.step_of(0) - 1);
}

TEST_F(Campaign, RefusesWhatMakesNoSense) {
  for (const auto& [change, cause] : {std::pair{"campaign.horizon=30", "must be below train.steps"},
                                      {"campaign.sites=['gradiant']", "did you mean"},
                                      {"campaign.kinds=[]", "is empty"},
                                      {"campaign.bits=[32]", "from 0 to 31"},
                                      {"faults=[{}]", "draws its own"},
                                      {"campaign={sites=['activation'], tensors=['wte.weight']}",
                                       "names no tensor of the site activation"},
                                      {"campaign.trails=5", "did you mean"}}) {
    EXPECT_THAT(refusal_of([text = change] { config_of({text}); }), HasSubstr(cause));
  }
  EXPECT_EQ(run_program(words({"--shard=2/2"})).status, 2);
  EXPECT_THAT(run_program({"replay", scratch_.write("r.h5", "text"), "--trial=0"}).err,
              HasSubstr("is not an HDF5 file"));
  for (const char* name :
       {"quick", "published", "standard", "recommended", "noise", "walk-back", "field"}) {
    Document document =
        Document::load(std::string(RINGFAULT_SOURCE_DIR "/scenarios/campaigns/") + name + ".toml");
    EXPECT_FALSE(CampaignConfig::read(document).draw(0).fault.empty());
  }
}

TEST_F(Campaign, ItsCostIntervalsAndCaveatsReachThresholdsAndPlan) {
  const std::string out = scratch_.path("r.h5");
  const nlohmann::json summary =
      json_of(words({"--set=campaign.cost_steps=8", "--shard=0/2", "--out", out}));
  const nlohmann::json set =
      json_of({"thresholds", out, "--all-trials", "--checks=replay,norm"}).at("set");
  for (const int end : {0, 1}) {
    double sum = 0;
    for (const int check : {1, 3})
      sum += std::max(0.0, summary.at("cost").at(check).at("interval").at(end).get<double>() - 1);
    EXPECT_NEAR(set.at("cost_interval").at(end), sum, 1e-12);
  }
  const nlohmann::json config =
      json_of({"plan", "/dev/null", "--set=sim.engine=fast", "--set=plan.duration=1h",
               "--set=plan.trials=all", "--set=plan.campaign=" + out});
  EXPECT_THAT(config.at("notes").dump(), HasSubstr("one shard"));
}

TEST_F(Campaign, ThresholdsFromItsScoresHoldWhenTheyArePasted) {
  const std::string out = scratch_.path("r.h5");
  const std::vector<std::string> larger{"--set=campaign.trials=84",
                                        "--set=campaign.clean_steps=600",
                                        "--set=noise.odd_batch_probability=0.01"};
  std::vector<std::string> first = words(larger);
  first.insert(first.end(), {"--set=checks={norm={against='peers'}}", "--out", out});
  json_of(first);
  EXPECT_EQ(json_of({"thresholds", out, "--all-trials"}).at("checks").at(0).at("basis"),
            "unchanged");
  // One step in ten may raise an alarm.
  const nlohmann::json chosen =
      json_of({"thresholds", out, "--all-trials", "--gpus=4", "--step-time=30d",
               "--alarms-a-month=0.1", "--checks=norm"});
  const nlohmann::json& norm = chosen.at("checks").at(0);
  EXPECT_EQ(norm.at("basis"), "measured");
  EXPECT_NEAR(norm.at("false_alarms"), 30, 22);
  ASSERT_LT(norm.at("confirmed"), 0.99 * norm.at("trials").get<double>());
  EXPECT_THAT(chosen.at("notes").dump(), HasSubstr("falls short of 99% on the half"));

  std::vector<std::string> second = words(larger);
  const std::string table = chosen.at("set").at("table");
  second.push_back("--set=checks={" + std::string(split(table, '\n').at(1)) + "}");
  const std::int64_t alarms = json_of(second).at("false_alarms").at(0).at("alarms");
  EXPECT_NEAR(alarms - norm.at("false_alarms").get<std::int64_t>(), 28, 3)
      << "30 on the half that it was chosen on, less the rounding up";
}

}  // namespace
}  // namespace ringfault::test
