#include <fmt/core.h>

#include <map>
#include <set>

#include "ringfault/core/statistics.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

RunResult run_with_unit(const std::string& keys, const Changes& more = {}) {
  Changes changes{"checks={}", "train.steps=2", "cluster.nodes=1", "data.held_out_sequences=2",
                  faults({"site='unit', " + keys})};
  changes.insert(changes.end(), more.begin(), more.end());
  return run_tiny(changes);
}

// The output of the expansion is 140 x 192: three rows of three tiles, the last row 12 high.
TEST(UnitFault, StrikesRunsAtRegularStepsInItsOwnTiles) {
  const RunResult result = run_with_unit(
      "kind='zero', tensor='h.0.mlp.c_fc', during='forward', units=5, unit=2, stride=32, run=3, "
      "index=67",
      {"model.width=48", "train.micro_batch=20"});
  std::set<std::int64_t> expected, struck;
  // Tiles 2 and 7. Index 67 is row 1 and column 3 of a tile.
  for (const auto& [rows, left] : {std::pair{std::vector{1, 33}, 128}, {std::vector{129}, 64}}) {
    for (const int row : rows) {
      for (const int column : {3, 4, 5, 35, 36, 37}) expected.insert(row * 192 + left + column);
    }
  }
  for (const Injection& injection : result.injections) {
    struck.insert(injection.element.index);
    EXPECT_EQ(injection.element.after, 0);
  }
  EXPECT_EQ(struck, expected);
}

TEST(UnitFault, StrikesEveryProductOfItsGpuOrOnlyTheFirst) {
  // A block has four linear layers and attention, and the output layer follows.
  EXPECT_EQ(run_with_unit("kind='zero', lifetime='permanent'").tallies[0].firings,
            2 * (4 * 3 + 2 + 3));
  EXPECT_EQ(run_with_unit("kind='zero', lifetime='permanent'", {"model.recompute=true"})
                .tallies[0]
                .firings,
            2 * (4 * 4 + 3 + 3));
  const RunResult once = run_with_unit("kind='zero', step=2");
  EXPECT_EQ(once.tallies[0].firings, 1);
  EXPECT_EQ(once.injections.at(0).step, 2);
  EXPECT_EQ(once.injections.at(0).target, 0);
  EXPECT_NE(once.damage, Damage::none);
}

TEST(UnitFault, ItsRateIsForEachProduct) {
  const auto firings = static_cast<double>(
      run_with_unit("bit=0, lifetime='intermittent', probability=0.02", {"train.steps=600"})
          .tallies[0]
          .firings);
  const double mean = 600 * 17 * 0.02;
  EXPECT_NEAR(firings, mean, 4 * std::sqrt(mean));
}

TEST(UnitFault, CanBeLimitedToARangeOfMagnitudesAndToTheMatrixUnit) {
  const std::string keys = "kind='zero', lifetime='permanent', stride=2, part='matrix'";
  const RunResult all = run_with_unit(keys, {"model.precision=bf16"});
  const RunResult some =
      run_with_unit(keys + ", min_magnitude=0.01, max_magnitude=0.05", {"model.precision=bf16"});
  EXPECT_GT(some.tallies[0].elements, 0);
  EXPECT_LT(some.tallies[0].elements, all.tallies[0].elements / 2);
  for (const Injection& injection : some.injections)
    EXPECT_THAT(std::abs(injection.element.before),
                testing::AllOf(testing::Ge(0.01), testing::Le(0.05)));
  EXPECT_THAT(refusal_of([&] { run_with_unit(keys); }), testing::HasSubstr("vector units"));
}

TEST(UnitFault, GivesTheSameBitsInCuda) {
  const Changes model{"model.family=llama",     "model.kv_heads=1",
                      "model.precision=bf16",   "model.recompute=true",
                      "recovery.enabled=false", "checks={matmul={}, recompute={}, attention={}}"};
  Changes emulated = model;
  emulated.emplace_back("cluster.device=cuda-emulated");
  const std::string keys = "bit=15, lifetime='intermittent', probability=0.3, stride=4";
  const RunResult cpu = run_with_unit(keys, model), cuda = run_with_unit(keys, emulated);
  EXPECT_GT(cpu.tallies[0].firings, 3);
  EXPECT_EQ(cuda.final_state.fingerprint, cpu.final_state.fingerprint);
  ASSERT_EQ(cuda.alarms.size(), cpu.alarms.size());
  ASSERT_GE(cpu.alarms.size(), 2);
  for (std::size_t i = 0; i < cpu.alarms.size(); ++i)
    EXPECT_EQ(cuda.alarms[i].finding.evidence, cpu.alarms[i].finding.evidence);
}

TEST(UnitFault, RefusesWhatWouldNeverFire) {
  for (const auto& [keys, cause] : std::map<std::string, std::string>{
           {"unit=9", "has no work"},
           {"index=4095, tensor='*.c_fc'", "outside all"},
           {"during='recomputed'", "leaves no product"},
           {"tensor='ln_f'", "has no tensor"},
           {"scope='software'", "hardware"},
           {"min_magnitude=2, max_magnitude=1", "below min_magnitude"}}) {
    EXPECT_THAT(refusal_of([&keys = keys] { run_with_unit(keys); }), testing::HasSubstr(cause));
  }
}

TEST(SavedFault, ChangesTheGradientAndNotTheLoss) {
  const Changes base{"checks={}", "train.steps=1", "model.layers=2"};
  Changes struck = base;
  struck.push_back(faults({"site='saved', kind='set', value=3"}));
  const RunResult clean = run_tiny(base), result = run_tiny(struck);
  EXPECT_EQ(result.first_loss, clean.first_loss);
  EXPECT_NE(result.final_state.fingerprint, clean.final_state.fingerprint);
  EXPECT_THAT(tiny_config(struck).faults[0].target.name, testing::EndsWith(".ln_1"));
  EXPECT_THAT(refusal_of([] {
                tiny_config({"model.recompute=true", faults({"site='saved', tensor='h.0.ln_2'"})});
              }),
              testing::HasSubstr("saves only its own input"));
}

TEST(NonlinearFault, DrawsOnlyNormsAndActivationFunctions) {
  std::set<std::string> drawn;
  for (int stream = 0; stream < 60; ++stream)
    drawn.insert(tiny_config({faults({fmt::format("site='nonlinear', stream={}", stream)})})
                     .faults[0]
                     .target.name);
  EXPECT_THAT(drawn, testing::UnorderedElementsAre("h.0.ln_1", "h.0.ln_2", "h.0.mlp.act", "ln_f"));
}

}  // namespace
}  // namespace ringfault::test
