#include <fmt/core.h>

#include "kernels/selftest/faulty_backend.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/monitor.hpp"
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

// What one rank scans, what it tells all ranks, and what it passes to the other rank alone.
struct Traffic {
  double scanned = 0, gathered = 0, passed = 0;
};

class GatherCounter final : public Transport {
 public:
  GatherCounter(ThreadPool& pool, Traffic& traffic) : inner_(pool), traffic_(traffic) {}

  bool hosts(Gpu /*gpu*/) const override { return true; }
  void exchange(std::span<const Message> messages, FunctionRef<void(int)> arrived) override {
    inner_.exchange(messages, arrived);
  }
  void all_gather(std::span<std::byte> rows, std::span<const Gpu> owners) override {
    (owners.size() == 1 ? traffic_.passed : traffic_.gathered) +=
        static_cast<double>(rows.size()) / 2;
  }
  void send(std::span<std::byte> bytes, Gpu /*from*/, Gpu /*to*/) override {
    traffic_.passed += static_cast<double>(bytes.size()) / 2;
  }

 private:
  ThreadTransport inner_;
  Traffic& traffic_;
};

// Only over flat tensors of the model's size: an audit's own pass is priced as compute.
double bytes_scanned_by(const Operation& operation, std::int64_t parameters) {
  if (const auto* summarize = std::get_if<op::Summarize>(&operation))
    return summarize->input.bytes();
  const auto if_whole = [&](Tensor tensor) {
    return tensor.count == parameters ? tensor.bytes() : 0;
  };
  if (const auto* fingerprint = std::get_if<op::Fingerprint>(&operation))
    return if_whole(fingerprint->input);
  if (const auto* checksum = std::get_if<op::Checksum>(&operation))
    return if_whole(checksum->matrix);
  if (const auto* zero = std::get_if<op::Zero>(&operation)) return if_whole(zero->target);
  if (const auto* add = std::get_if<op::Accumulate>(&operation)) return 3 * if_whole(add->into);
  return 0;
}

// Of steps 5 to 8 of a real trainer on two ranks.
Traffic traffic_of_trainer(const std::string& checks) {
  const RunConfig config = tiny_config({"cluster.nodes=2", "checks={" + checks + "}"});
  Traffic traffic;
  const FaultyBackend backend([&](Device& device, const Operation& operation) {
    traffic.scanned += bytes_scanned_by(operation, config.training.layout.parameter_count) / 2;
    device.run(operation);
  });
  ThreadPool pool(1);
  GatherCounter transport(pool, traffic);
  Trainer trainer(config.training, {backend, transport, pool});
  Monitor monitor(config.checks, trainer, Flow::go_on);
  trainer.taps().attach(monitor);
  for (Step step = 1; step <= 8; ++step) {
    if (step == 5) traffic = {};
    trainer.run_step(step);
    EXPECT_THAT(monitor.alarms(), testing::IsEmpty());
  }
  return traffic;
}

TEST(CheckCosts, AreThePassesAndBytesThatTheTrainerCounts) {
  const Layout layout = tiny_config({}).training.layout;
  const Traffic without_checks = traffic_of_trainer("");
  for (const std::string checks :
       {"nonfinite={}", "replay={every=1}", "replay={every=2, tolerance=1e-5}",
        "fingerprint={every=2}", "seal={}", "seal={optimizer=false}",
        "seal={weights=false, gradients=false, every=2}", "reduce={}", "matmul={}", "attention={}",
        "norm={reduced=true}", "loss={}", "megatron={}", "moments={}", "update={}",
        "nonfinite={}, norm={}, loss={}, megatron={}",
        "nonfinite={every=4}, replay={every=2}, norm={}",
        "replay={every=4, tolerance=1e-5}, reduce={every=2}"}) {
    const sim::SimConfig config =
        sim_config({"cluster.nodes=2", "recovery.enabled=false", "checks={" + checks + "}",
                    fmt::format("sim={{gradient_size='{}B', tensors={}}}",
                                4 * layout.parameter_count, layout.parameters.size())});
    Traffic simulated = without_checks;
    for (const sim::CheckCost& cost : config.checks) {
      simulated.scanned += cost.scanned_bytes * 4 / static_cast<double>(cost.every);
      simulated.gathered += cost.gathered_bytes * 4 / static_cast<double>(cost.every);
      simulated.passed += cost.passed_bytes * 4 / static_cast<double>(cost.every);
    }
    const Traffic real = traffic_of_trainer(checks);
    EXPECT_EQ(simulated.scanned, real.scanned) << checks;
    EXPECT_EQ(simulated.gathered, real.gathered) << checks;
    EXPECT_EQ(simulated.passed, real.passed) << checks;
  }
}

TEST(CheckCosts, TheLedgerTakesAPassInEveryStepThatNoCheckDoes) {
  const Changes job{"sim.gradient_size=8GB", "sim.scan_rate=2TB/s", "checks={fingerprint={}}"};
  EXPECT_DOUBLE_EQ(sim_config(job).ledger.compute.count(), 0.004);
  for (const char* change : {"checks.nonfinite={}", "recovery.window=last_clean", "checks={}"})
    EXPECT_EQ(sim_config(job, {change}).ledger.compute.count(), 0) << change;
  const sim::SimConfig given =
      sim_config(job, {"checks={nonfinite={}, norm={}}", "sim.costs.nonfinite=0s"});
  EXPECT_DOUBLE_EQ(given.checks.at(1).compute.count(), 0.004);
  EXPECT_THAT(refusal_of([] { sim_config({"recovery.enabeld=false"}); }),
              testing::HasSubstr("did you mean 'enabled'"));
}

TEST(CheckCosts, ASampleOfTheProductsFindsAFaultLater) {
  // 1 run in 10 has a fault, and 1 in 4 of those looks at the product: 39 runs pass, 5 steps apart.
  EXPECT_NEAR(cost_on_two_ranks("matmul={every=5, sample=0.25}").latency_steps, 2 + 39 * 5, 1e-9);
}

TEST(CheckCosts, EveryCheckOfARunIsCostedOrNamed) {
  for (const std::string& name : check_names()) {
    const sim::SimConfig config = sim_config({fmt::format("checks.{}={{}}", name)});
    EXPECT_NE(
        config.checks.size() == 1,
        testing::Value(config.notes, testing::Contains(testing::HasSubstr("is not simulated"))))
        << name;
  }
  EXPECT_THAT(refusal_of([] { simulate({"checks.norm.treshold=3"}); }),
              testing::HasSubstr("did you mean 'threshold'"));
}

}  // namespace
}  // namespace ringfault::test
