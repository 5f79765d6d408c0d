#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "support/program.hpp"
#include "support/simulations.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

sim::SimResult example(const std::string& name, const std::string& change = "sim.engine=fast") {
  Document document = Document::load(RINGFAULT_SOURCE_DIR "/scenarios/sim/" + name + ".toml");
  for (const std::string& setting : {change, std::string("sim.engine=fast")}) document.set(setting);
  const sim::SimConfig config = sim::SimConfig::read(document);
  return sim::Simulation(config, false).run();
}

double slowdown_in(const std::string& name) {
  return slowdown_of(example(name));
}

TEST(Simulation, SettlesTheClaimOf8Percent) {
  EXPECT_EQ(slowdown_in("before-fec"), 0);
  EXPECT_NEAR(slowdown_in("after-fec"), 4000 * 20e-6, 0.002);
  EXPECT_NEAR(slowdown_in("timeouts"), 4.3 / 54, 0.002);
  EXPECT_NEAR(slowdown_in("short-stall"), 100e-6 / 10, 1e-7);
  EXPECT_NEAR(slowdown_in("bursts"), 0.085, 0.015);
}

TEST(Simulation, TheOtherExamplesGiveWhatTheirNumbersImply) {
  // A pass over 16 GB takes 8 ms. One is made in each step; in one of 100, two more and 2 s of
  // compute.
  const sim::SimResult checks = example("checks-at-scale");
  EXPECT_NEAR((checks.mean_step - checks.clean_step).count(), 0.008 + (2 + 2 * 0.008) / 100, 3e-4);
  // Each of 5 links carries twice an eighth of 16 GB in each of 100,000 steps.
  const double bit_errors = 5 * 4e9 * 8 * 1e5 * 1e-10;
  EXPECT_NEAR(example("100000-gpus").lost_frames / bit_errors, 1, 0.15);
  // Its errors double every 30 minutes, so the second half of the run has most of them.
  EXPECT_GT(example("failing-link").lost_frames,
            2.5 * example("failing-link", "sim.steps=10000").lost_frames);
}

// With pipelining and selective repeat, a drop costs one frame, and only the last chunk has a tail.
TEST(Simulation, DropsComeAtTheRateOfTheBer) {
  const sim::SimResult result =
      simulate({"sim.engine=fast", "sim.steps=2000", "sim.pipelined=true",
                "network.retransmission=selective-repeat", "links=[{from=0, post_fec_ber=1e-9}]"});
  const double expected = 2000 * 1e-9 * 8 * 1.5 * 0x1p30 * 4178 / 4096;
  EXPECT_NEAR(result.lost_frames, expected, 4 * std::sqrt(expected));
  EXPECT_EQ(result.ports.at(1).crc_errors, result.lost_frames);
  EXPECT_EQ(result.ports.at(0).packet_seq_err, result.ports.at(1).out_of_sequence);
  EXPECT_LE(result.timeouts, 1);
  EXPECT_THAT(result.notes, testing::ElementsAre(HasSubstr("timeouts are expected")));
}

TEST(Simulation, APortCountsCorrectionsAllTheTime) {
  const sim::SimResult result =
      simulate({"sim.compute_time=1s", "links=[{from=0, pre_fec_ber=1e-8}]"});
  const link::PortCounters& port = result.ports.at(1);
  const double seconds = 100 * result.mean_step.count();
  EXPECT_NEAR(port.codewords() / seconds, 78.125e6, 1);
  EXPECT_NEAR(port.corrected_bits / seconds, 4250, 40);
  EXPECT_EQ(result.ports.at(0).corrected_bits, 0);
}

TEST(Simulation, ALinkCanStartLateComeAndGoAndGetWorse) {
  const auto lost = [](const std::string& keys) {
    return simulate({"sim.engine=fast", "sim.steps=4000",
                     "links=[{from=0, post_fec_ber=1e-9, " + keys + "}]"})
        .lost_frames;
  };
  const double steady = lost("probability=1");
  // A clean step takes 32.24 ms.
  EXPECT_NEAR(lost("start='96.7s'") / steady, 0.25, 0.02);
  EXPECT_NEAR(lost("probability=0.3") / steady, 0.3, 0.03);
  EXPECT_NEAR(lost("probability=0.3, episode='200ms'") / steady, 0.3, 0.07);
  EXPECT_NEAR(lost("doubles_every=2000") / steady, 3 / (2 * std::log(2)), 0.05);
  EXPECT_NEAR(lost("doubles_every='64.5s'") / steady, 3 / (2 * std::log(2)), 0.05);
}

TEST(Simulation, ASampleEstimatesTheWholeRunAndSaysSo) {
  const Changes changes{"sim.engine=fast", "network.timeout=20us",
                        "links=[{from=0, post_fec_ber=1e-11}]"};
  const sim::SimResult sampled = simulate(changes, {"sim.steps=1e10"});
  EXPECT_TRUE(sampled.sampled);
  const double drops = 1e-11 * 8 * 1.5 * 0x1p30 * 4178 / 4096;
  EXPECT_NEAR(sampled.lost_frames / 1e10 / drops, 1, 0.01);
  const Interval interval = sampled.interval.value_or(Interval());
  EXPECT_NEAR(sampled.mean_step.count(), sampled.clean_step.count() + drops * 20.08e-6,
              interval.high - interval.low);
  EXPECT_FALSE(simulate(changes).sampled);
}

TEST(Simulation, ItsIntervalHoldsTheTrueMeanAboutAsOftenAsItSays) {
  int held = 0;
  for (int seed = 1; seed <= 200; ++seed) {
    const sim::SimResult result =
        simulate({"sim.engine=fast", "cluster.nodes=2", "sim.compute_time=1s", "sim.jitter=0.1",
                  fmt::format("seed={}", seed)});
    // The larger of two normal deviates has the mean 1 / sqrt(pi).
    const double truth = result.clean_step.count() + 0.1 / std::sqrt(M_PI);
    const Interval interval = result.interval.value_or(Interval());
    held += interval.low <= truth && truth <= interval.high ? 1 : 0;
  }
  EXPECT_NEAR(held, 190, 9);
}

TEST(Simulation, TheSlowestGpuSetsThePace) {
  const sim::SimResult slow =
      simulate({"sim.compute_time=1s", "slow_gpus=[{rank=2, factor=1.05}, {rank=0, factor=1.02}]"});
  EXPECT_NEAR((slow.mean_step - slow.clean_step).count(), 0.05, 1e-9);
  // The expected largest of 1,000 normal deviates is 3.241.
  const sim::SimResult noisy =
      simulate({"sim.engine=fast", "cluster.nodes=1000", "sim.compute_time=1s", "sim.jitter=0.01",
                "sim.steps=5000"});
  EXPECT_NEAR((noisy.mean_step - noisy.clean_step).count(), 0.03241, 2e-4);
}

TEST(Simulation, ACheckCostsItsComputeAndItsMessages) {
  const sim::SimResult result =
      simulate({"cluster.nodes=8", "sim.compute_time=1s", "sim.scan_rate=1GiB/s",
                "sim.costs.fingerprint=2ms", "checks={replay={every=20}, fingerprint={every=5}}",
                "sim.restart_time=1min", "recovery.window=last_clean"});
  const double gather = 3 * 5e-6 + (1 + 2 + 4) * 40 / 50e9;
  const double replay = 1 + 2 + 2 * gather + 5e-6 + 65536 / 50e9;
  EXPECT_NEAR(result.checks.at(0).time_per_run.count(), replay, 1e-10);
  EXPECT_NEAR(result.checks.at(1).time_per_run.count(), 2e-3 + 15e-6, 1e-8);
  EXPECT_NEAR(slowdown_of(result), result.checks[0].penalty + result.checks[1].penalty, 1e-12);
  EXPECT_NEAR((result.p99_step - result.clean_step).count(), replay + 2.015e-3, 1e-8);
  // 9.5 steps since the checkpoint, the one in which it first fires, and 2 until the check runs.
  EXPECT_NEAR(result.checks[1].gpu_hours_lost, 8 * (12.5 * result.mean_step.count() + 60) / 3600,
              1e-9);
  EXPECT_THAT(simulate({}).checks, testing::IsEmpty());
}

TEST(Simulation, ItsLatenciesAreThoseOfRealTraining) {
  constexpr int kRuns = 120;
  for (const auto& [check, site] : {std::pair{"replay", "gradient"}, {"fingerprint", "reduced"}}) {
    const Changes changes{fmt::format("checks={{{}={{every=4}}}}", check), "cluster.nodes=3"};
    std::vector<double> latencies;
    for (int run = 0; run < kRuns; ++run) {
      Changes trial = changes;
      const Step start = 1 + run % 4;
      trial.insert(
          trial.end(),
          {fmt::format("seed={}", run), "train.steps=100", "cluster.spare_nodes=0",
           "recovery={max_retries=0, retests=0, window='last_clean'}", "data.held_out_sequences=2",
           faults({fmt::format(
               "site='{}', step={}, kind='set', value=1, lifetime='intermittent', probability=0.3",
               site, start)})});
      latencies.push_back(static_cast<double>(run_tiny(trial).alarms.at(0).step - start));
    }
    const Interval measured = interval_of_mean(latencies);
    const double predicted =
        simulate(changes, {"sim.fault_probability=0.3"}).checks.at(0).latency_steps;
    EXPECT_NEAR(predicted, (measured.low + measured.high) / 2,
                0.75 * (measured.high - measured.low))
        << check;
  }
}

TEST(Simulation, RefusesWhatMakesNoSense) {
  for (const auto& [change, cause] :
       {std::pair{"links=[{from=3, pre_fec_ber=0.6}]", "from 0 to 0.5"},
        {"links=[{from=3, post_fec_ber=-1e-9}]", "from 0 to 0.5"},
        {"links=[{from=4, pre_fec_ber=1e-8}]", "no link from rank 4"},
        {"links=[{from=0, to=2, pre_fec_ber=1e-8}]", "it sends to rank 1"},
        {"links=[{from=0}]", "needs a pre_fec_ber"},
        {"links=[{from=0, pre_fec_ber=1e-8, post_fec_ber=1e-8}]", "cannot go with"},
        {"links=[{stall='1s'}]", "go together"},
        {"network.bandwidth=400", "with a unit"},
        {"network.bandwidth=400GBPS", "with a unit"},
        {"network.latency=5", "with a unit"},
        {"sim.gradient_size=1024", "with a unit"},
        {"sim.mapping=[0,0,1,2]", "on node 0"},
        {"sim.jitter=0.1", "must be above 0"},
        {"sim.step=3", "did you mean 'steps'"},
        {"checks.replai={}", "did you mean 'replay'"}}) {
    EXPECT_THAT(refusal_of([text = change] { simulate({text}); }), HasSubstr(cause));
  }
  EXPECT_THAT(refusal_of([] {
                simulate({"cluster={nodes=1, gpus_per_node=8}", "sim.collective=rails",
                          "links=[{pre_fec_ber=0}]"});
              }),
              HasSubstr("sends nothing over the network"));
  for (const char* text :
       {"400Gbps", "400G", "400 gb/s", "400Gbit/s", "50GB/s", "50 GBps", "0.4Tbps"})
    EXPECT_EQ(parse_rate(text), 50e9) << text;
}

}  // namespace
}  // namespace ringfault::test
