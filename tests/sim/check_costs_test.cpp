#include <fmt/core.h>

#include "ringfault/detect/check_table.hpp"
#include "support/simulations.hpp"

namespace ringfault::test {
namespace {

// Two ranks gather in one round. A pass over the gradient takes 0.5 s.
sim::CheckResult cost_on_two_ranks(const std::string& check) {
  return simulate({"cluster.nodes=2", "sim.engine=fast", "sim.compute_time=3s", "sim.steps=1",
                   "sim.scan_rate=2GiB/s", "sim.optimizer_size=3GiB", "sim.tensors=100",
                   "sim.matmul_share=0.2", "network.bandwidth=1MB/s", "checks={" + check + "}"})
      .checks.at(0);
}

TEST(CheckCosts, AreThePassesAndBytesOfEachCheck) {
  struct Case {
    const char* check;
    double seconds;
    int rounds, bytes;
  };
  for (const auto& [check, seconds, rounds, bytes] :
       {Case{"nonfinite={}", 0.5, 1, 40},
        {"fingerprint={}", 0.5, 1, 8},
        {"replay={}", 3 + 1, 2, 80 + 65536},
        {"replay={tolerance=1e-5}", 3 + 1, 3, 520 + 512 + 65536},
        {"seal={}", 1 + 3 + 1.5, 1, 4},
        {"seal={optimizer=false}", 1 + 1.5, 1, 4},
        {"seal={weights=false, gradients=false}", 3, 1, 4},
        {"reduce={}", 1, 2, 1024},
        {"matmul={}", 0.6, 1, 16},
        {"matmul={sample=0.25}", 0.15, 1, 16},
        {"norm={}", 0.5, 1, 40},
        {"loss={}", 0, 1, 4},
        {"megatron={}", 0.5, 2, 44},
        {"moments={}", 1.5, 1, 8},
        {"update={}", 4, 1, 800}}) {
    EXPECT_NEAR(cost_on_two_ranks(check).time_per_run.count(),
                seconds + rounds * 5e-6 + bytes * 1e-6, 1e-10)
        << check;
  }
}

TEST(CheckCosts, ASampleOfTheProductsFindsAFaultLater) {
  // 1 run in 10 has a fault, and 1 in 4 of those looks at the product: 39 runs pass, 5 steps apart.
  EXPECT_NEAR(cost_on_two_ranks("matmul={every=5, sample=0.25}").latency_steps, 2 + 39 * 5, 1e-9);
}

TEST(CheckCosts, TakeEveryKeyOfEveryCheckWithRunsDefaults) {
  for (const std::string& name : check_names()) {
    const std::string text = fmt::format("[checks]\n{} = {{}}\n", name);
    if (std::ranges::count(sim::costed_checks(), name) == 0) {
      EXPECT_THAT(sim_config({fmt::format("checks.{}={{}}", name)}).notes,
                  testing::Contains(testing::HasSubstr("is not costed")));
      continue;
    }
    Document for_run = Document::parse(text);
    const CheckConfig real = read_checks(for_run.root()).at(0);
    Document with_all_keys = Document::parse(for_run.resolved());
    const sim::CheckCost given = sim::SimConfig::read(with_all_keys).checks.at(0);
    const sim::CheckCost usual = sim_config({fmt::format("checks.{}={{}}", name)}).checks.at(0);
    EXPECT_EQ(usual.every, real.every) << name;
    EXPECT_EQ(usual.settings.threshold, real.limit.threshold) << name;
    EXPECT_EQ(usual.settings.statistical, real.limit.kind == Limit::Kind::statistical) << name;
    EXPECT_EQ(usual.settings.scoring, given.settings.scoring) << name;
  }
  EXPECT_THAT(refusal_of([] { simulate({"checks.norm.treshold=3"}); }),
              testing::HasSubstr("did you mean 'threshold'"));
}

}  // namespace
}  // namespace ringfault::test
