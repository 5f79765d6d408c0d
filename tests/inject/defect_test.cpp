#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "ringfault/inject/precision.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kEverywhere = "ranks='all', scope='software', lifetime='permanent', ";

RunResult run_unchecked(const std::string& fault, Changes changes = {}) {
  changes.insert(changes.begin(), {"checks={}", "train.steps=6", faults({fault})});
  return run_tiny(changes);
}

RunResult run_without_fault(Changes changes) {
  changes.insert(changes.begin(), {"checks={}", "train.steps=6"});
  return run_tiny(changes);
}

std::uint64_t weights_of(const RunResult& result) {
  return result.final_state.fingerprint;
}

TEST(Defects, SkippedClippingIsNoClipping) {
  const RunResult skipped =
      run_unchecked(kEverywhere + std::string("site='clip', kind='skip'"), {"train.clip_norm=0.1"});
  EXPECT_EQ(weights_of(skipped), weights_of(run_without_fault({"train.clip_norm=0"})));
  EXPECT_NE(skipped.damage, Damage::none);
}

TEST(Defects, ASkippedUpdateLeavesWeightsAndOptimizerAsARunThatEndedBeforeIt) {
  const RunResult skipped =
      run_unchecked(kEverywhere + std::string("site='update', kind='skip', step=4"));
  const RunResult shorter = run_without_fault({"train.stop_after=3"});
  EXPECT_EQ(weights_of(skipped), weights_of(shorter));
  EXPECT_EQ(skipped.final_state.optimizer_fingerprint, shorter.final_state.optimizer_fingerprint);
}

TEST(Defects, StaleWeightsStayWhileTheOptimizerMovesOn) {
  const RunResult stale = run_unchecked(
      kEverywhere + std::string("site='update', kind='stale', refresh=false, step=4"));
  const RunResult shorter = run_without_fault({"train.stop_after=3"});
  EXPECT_EQ(weights_of(stale), weights_of(shorter));
  EXPECT_NE(stale.final_state.optimizer_fingerprint, shorter.final_state.optimizer_fingerprint);
}

TEST(Defects, AStaleSliceHoldsWhatTheStepBeforeComputed) {
  for (const std::string site : {"gradient", "bucket", "reduced", "activation"}) {
    const RunResult result =
        run_unchecked("kind='stale', lifetime='permanent', index=3, count=1, site='" + site +
                      "', tensor='" + (site == "activation" ? "lm_head'" : "ln_f.bias'"));
    ASSERT_EQ(result.injections.size(), 6) << site;
    EXPECT_EQ(result.injections.front().element.after, 0) << site;
    for (std::size_t i = 1; i < 6; ++i)
      EXPECT_EQ(result.injections[i].element.after, result.injections[i - 1].element.before)
          << site;
  }
}

TEST(Defects, AScaledGradientIsAScaledLearningRateUnderSgd) {
  const Changes sgd{"train.optimizer=sgd", "train.clip_norm=0", "train.learning_rate=0.125"};
  const RunResult scaled =
      run_unchecked(kEverywhere + std::string("site='reduced', kind='scale', factor=4"), sgd);
  EXPECT_EQ(weights_of(scaled),
            weights_of(run_without_fault({sgd[0], sgd[1], "train.learning_rate=0.5"})));
}

TEST(Defects, AShiftedSliceGetsItsNeighboursValuesAroundTheEnd) {
  const RunResult result = run_unchecked("kind='shift', by=-2, tensor='ln_f.bias'");
  ASSERT_EQ(result.injections.size(), 12);
  for (std::size_t i = 0; i < 12; ++i)
    EXPECT_EQ(result.injections[(i + 2) % 12].element.after, result.injections[i].element.before);
}

TEST(Defects, HalfPrecisionRoundsAsIeeeSays) {
  const Precision half{"fp16"};
  EXPECT_EQ(half.round(0.1F), 0.0999755859375F);
  EXPECT_EQ(half.round(2049), 2048);
  EXPECT_EQ(half.round(2051), 2052);
  EXPECT_EQ(half.round(65519), 65504);
  EXPECT_EQ(half.round(-65520), -HUGE_VALF);
  EXPECT_EQ(half.round(4e-8F), 0x1p-24F);
  EXPECT_EQ(half.round(0x1p-25F), 0);
  for (const Injection& hit :
       run_unchecked("kind='narrow', to='fp16', tensor='ln_f.bias'").injections)
    EXPECT_NEAR(hit.element.after, hit.element.before, std::abs(hit.element.before) / 2000 + 3e-8);
}

TEST(Defects, OurOwnClippingIsRightWhereAnFp32NormOverflows) {
  for (const std::string value : {"3e19", "1e20", "3e38"}) {
    const RunResult result = run_unchecked("kind='set', step=6, value=" + value,
                                           {"cluster.nodes=1", "train.optimizer=sgd",
                                            "train.clip_norm=0.01", "expect.largest_update=0"});
    EXPECT_NEAR(result.watched.largest_update, 0.01, 1e-4) << value;
    EXPECT_NEAR(result.watched.smallest_update, 0.01, 1e-4) << value;
  }
}

TEST(Defects, TheHostGetsTheSameBitsAlsoForSparseRowsAndAfterAnotherDefect) {
  const std::string skip = kEverywhere + std::string("site='clip', kind='skip'");
  const RunResult on_host =
      run_tiny({"checks={}", "train.steps=6", "model.tied=false", "train.clip_norm=0.1",
                faults({kEverywhere + std::string("site='update', kind='host'"), skip})});
  const RunResult on_device = run_without_fault({"model.tied=false", "train.clip_norm=0"});
  EXPECT_EQ(weights_of(on_host), weights_of(on_device));
  EXPECT_EQ(on_device.counters.dispatches - on_host.counters.dispatches, 2 * 6 * 4);
}

TEST(Defects, ADelayTakesItsTimeAndChangesNoBit) {
  const RunResult result = run_unchecked("kind='delay', duration='20ms', lifetime='permanent'");
  EXPECT_EQ(result.tallies.front().firings, 6);
  EXPECT_GE(result.seconds_per_step.value_or(0), 0.02);
  EXPECT_EQ(weights_of(result), weights_of(run_without_fault({})));
}

TEST(Defects, ReorderingGivesAllRanksTheSameOtherBits) {
  const RunResult result = run_unchecked("site='reduced', kind='reorder', lifetime='permanent'");
  EXPECT_TRUE(result.final_state.replicas_agree);
  EXPECT_EQ(result.damage, Damage::benign);
}

TEST(Defects, AStaleCheckpointIsFoundWhenItIsLoaded) {
  const RunResult result = run_tiny(
      {"train.steps=40", faults({"site='checkpoint', kind='stale', refresh=false, step=20, "
                                 "lifetime='permanent'",
                                 "kind='nan', scope='software', step=35"})});
  ASSERT_EQ(result.damaged_checkpoints.size(), 2);
  EXPECT_EQ(result.recoveries.at(0).resumed_from, 10);
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Defects, TheInjectorsOwnTransfersAreNotTheJobs) {
  const RunResult result =
      run_unchecked("kind='zero', tensor='*', count='all', lifetime='permanent'");
  EXPECT_GT(result.tallies.front().changed, 1000);
  EXPECT_EQ(result.counters.device_to_host.bytes,
            run_without_fault({}).counters.device_to_host.bytes);
}

std::map<std::string, Elements> places_of(const std::string& fault, const Changes& changes = {}) {
  Changes all = changes;
  all.push_back(faults({fault}));
  const RunConfig config = tiny_config(all);
  std::map<std::string, Elements> places;
  for (const Target& target : config.faults.front().targets())
    places[target.name] = target.elements;
  return places;
}

TEST(TargetSets, PatternsSizesAndEnds) {
  using testing::FieldsAre;
  using testing::Key;
  using testing::Pair;
  EXPECT_THAT(places_of("tensor='Transformer.H.0.mlp.*.weight'"),
              ElementsAre(Key("h.0.mlp.c_fc.weight"), Key("h.0.mlp.c_proj.weight")));
  // Those two have 576 elements of 4 bytes, and the token table 1,476.
  EXPECT_THAT(places_of("kind='scale', above='2304B'"), ElementsAre(Key("wte.weight")));
  EXPECT_EQ(places_of("kind='scale', above='2303B'").size(), 3);
  EXPECT_THAT(places_of("tensor='h.0.mlp.*.bias', index=-20, count=7, stride=3"),
              ElementsAre(Pair("h.0.mlp.c_fc.bias", FieldsAre(28, 7, 3)),
                          Pair("h.0.mlp.c_proj.bias", FieldsAre(1, 4, 3))));
  // 3,468 parameters.
  EXPECT_THAT(places_of("tensor='bucket.*', index=-1", {"train.bucket_size=8000B"}),
              ElementsAre(Pair("bucket.0", FieldsAre(1999, 1, 1)),
                          Pair("bucket.1", FieldsAre(1467, 1, 1))));
  EXPECT_THAT(places_of("tensor='bucket.last'", {"train.bucket_size=8000B"}),
              ElementsAre(Pair("bucket.1", testing::_)));
  EXPECT_THAT([&] { places_of("tensor='bucket.-1'", {"train.bucket_size=8000B"}); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("has 2 buckets")));
  const RunResult below = run_unchecked("kind='scale', above='1MiB', lifetime='permanent'");
  EXPECT_EQ(status_of(below.tallies.front()), FaultStatus::never_fired);
}

TEST(TargetSets, RanksShareAPlaceAndInSoftwareTheirFirings) {
  const auto steps_by_rank = [](const std::string& scope) {
    const RunResult result = run_unchecked(
        "ranks=[3, 1], kind='zero', lifetime='intermittent', probability=0.5, scope=" + scope,
        {"train.steps=30"});
    std::map<Rank, std::vector<Step>> steps;
    for (const Injection& hit : result.injections) {
      steps[hit.work_of].push_back(hit.step);
      EXPECT_EQ(hit.element.index, result.injections.front().element.index);
    }
    EXPECT_THAT(steps, ElementsAre(testing::Key(1), testing::Key(3)));
    return steps;
  };
  auto software = steps_by_rank("'software'"), hardware = steps_by_rank("'hardware'");
  EXPECT_EQ(software[1], software[3]);
  EXPECT_NE(hardware[1], hardware[3]);
}

TEST(Defects, ANormThatIsTooHighClipsAsALowerLimitDoes) {
  const RunResult result = run_unchecked(
      kEverywhere + std::string("site='clip', kind='scale', factor=4"), {"train.clip_norm=0.5"});
  // The rule adds 1e-6 to the norm, so the bits differ.
  const double expected = run_without_fault({"train.clip_norm=0.125"}).final_state.held_out_loss;
  EXPECT_NEAR(result.final_state.held_out_loss, expected, 1e-5);
  EXPECT_NEAR(result.injections.at(0).element.after / result.injections[0].element.before, 4, 1e-6);
}

// The values are those of the E4M3 table in "FP8 Formats for Deep Learning".
TEST(Defects, Fp8RoundsToEvenAndSaturates) {
  const Precision fp8{"fp8"};
  for (const auto& [value, rounded] : std::map<float, float>{{1.0625F, 1},
                                                             {1.1875F, 1.25F},
                                                             {430, 416},
                                                             {-1e9F, -448},
                                                             {HUGE_VALF, 448},
                                                             {0x1p-9F, 0x1p-9F},
                                                             {0x1p-10F, 0},
                                                             {0x3p-10F, 0x1p-8F}})
    EXPECT_EQ(fp8.round(value), rounded) << value;
  EXPECT_TRUE(std::isnan(fp8.round(NAN)));
}

TEST(Defects, AClampAndAnAmaxBothLimitTheMagnitude) {
  for (const std::string kind :
       {"kind='clamp', limit=0.0078125", "kind='narrow', to='fp8', amax=0.0078125"}) {
    const RunResult result = run_unchecked("site='weight', tensor='wte.weight', " + kind);
    std::set<float> limited;
    for (const Injection& hit : result.injections) {
      if (std::abs(hit.element.before) > 0x1p-7F) {
        limited.insert(hit.element.after);
      } else {
        // The largest fp8 numbers, 416 and 448, are 1/14 of the limit apart.
        EXPECT_NEAR(hit.element.after, hit.element.before, 0x1p-7F / 28) << kind;
      }
    }
    EXPECT_THAT(limited, ElementsAre(-0x1p-7F, 0x1p-7F)) << kind;
  }
}

TEST(Defects, AFaultInTheOptimizersCountLastsUntilARollback) {
  const RunResult result = run_unchecked(
      "site='optimizer', state='step', kind='add', value=10, step=3, lifetime='permanent'");
  std::vector<float> counts;
  counts.reserve(result.injections.size());
  for (const Injection& hit : result.injections) counts.push_back(hit.element.before);
  EXPECT_THAT(counts, ElementsAre(2, 13, 24, 35));
  const RunResult mended =
      run_tiny({"checks={fingerprint={every=1}}",
                faults({"site='optimizer', state='step', kind='nan', rank=2, step=12"})});
  EXPECT_THAT(mended.alarms.at(0).nodes, ElementsAre(2));
  EXPECT_EQ(mended.damage, Damage::none);
}

TEST(Defects, ACheckpointWithAnotherStepIsNotLoaded) {
  // With this value the header gets longer.
  const RunResult result =
      run_tiny({faults({"site='checkpoint', state='step', kind='set', value=1e12, step=10",
                        "kind='nan', rank=1, step=12"})});
  EXPECT_THAT(result.damaged_checkpoints.at(0).reason,
              testing::ContainsRegex("holds step [0-9]{12}, not 10"));
  EXPECT_EQ(result.recoveries.at(0).resumed_from, 0);
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Defects, StaleDataIsRepeatedAndAnAuditAgreesWithIt) {
  // Four ranks and six steps.
  for (const auto& [keys, repeated] : std::map<std::string, double>{{"step=3", 4},
                                                                    {"step=4, by=2", 8},
                                                                    {"step=3, refresh=false", 16},
                                                                    {"from_rank=0", 18}}) {
    const RunResult result =
        run_unchecked(kEverywhere + ("site='data', " + keys),
                      {"checks={replay={every=1}}", "expect.repeated_batches=0"});
    EXPECT_EQ(result.watched.repeated_batches, repeated) << keys;
    EXPECT_THAT(result.alarms, testing::IsEmpty()) << keys;
  }
  EXPECT_THAT(refusal_of([] {
                tiny_config({"model.tied=false", faults({"site='data'"})});
              }),
              HasSubstr("needs model.tied = true"));
}

TEST(Defects, WhatMakesNoSenseIsRefusedByName) {
  for (const auto& [fault, cause] : std::map<std::string, std::string>{
           {"site='clip', kind='flip'",
            "the site clip can have skip, narrow, host or scale, and not flip"},
           {"site='data', by=0", "would change nothing"},
           {"site='data', from_rank=4", "from_rank"},
           {"site='optimizer', state='step', index=0", "which is one number"},
           {"kind='narrow', amax=2", "needs to = \"fp8\""},
           {"kind='skip'", "skip needs the site reduced, clip, rows or update, and not gradient"},
           {"kind='stael'", "stale"},
           {"ranks=[1, 1]", "names rank 1 twice"},
           {"ranks=[]", "names no rank"},
           {"ranks=[4]", "there is no rank 4"},
           {"ranks=[1], rank=2", "give rank or ranks"},
           {"site='link', ranks='all'", "the site link has only one rank"},
           {"tensor='h.7.*'", "has no tensor \"h.7.*\""},
           {"tensor='*', index=100000", "lies outside every tensor"},
           {"site='activation', above='1KiB'", "needs a site whose tensors are parameters"},
           {"site='rows'", "needs model.tied = false"},
           {"site='teardown'", "a graph needs CUDA"},
           {"site='reduced', kind='reorder', rank=1", "strikes the whole ring"},
           {"kind='delay', duration='2h'", "past the limit of an hour"},
           {"site='clip', tensor='wte.weight'", "tensor"}}) {
    const Changes changes{faults({fault})};
    EXPECT_THAT(refusal_of([&] { tiny_config(changes); }), HasSubstr(cause)) << fault;
  }
}

}  // namespace
}  // namespace ringfault::test
