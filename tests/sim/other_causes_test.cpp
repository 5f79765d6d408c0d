#include <gmock/gmock.h>

#include "ringfault/core/error.hpp"
#include "support/simulations.hpp"

namespace ringfault::test {
namespace {

class LoadWatcher final : public sim::SimObserver {
 public:
  explicit LoadWatcher(const Changes& changes) {
    const sim::SimConfig config = sim_config(
        {"cluster.nodes=4", "sim.engine=fast", "sim.compute_time=1s", "network.timeout=1ms"},
        changes);
    result = sim::Simulation(config, true).run({this});
  }
  void on_step(Step /*step*/, Duration time, sim::PortTally& ports) override {
    seconds.push_back(time.count());
    sender = ports.load_of(1);
    receiver = ports.load_of(2);
  }

  std::vector<double> seconds;
  sim::LoadCounters sender, receiver;
  sim::SimResult result;
};

// Of the default 1 GiB on 4 ranks.
constexpr double kBytesALink = 1.5 * (1 << 30);

TEST(OtherCauses, WholeDropsLeaveTheLineCountersClean) {
  for (const std::string cause : {"switch", "host"}) {
    const LoadWatcher run({"links=[{from=1, drop_ratio=1e-4, cause='" + cause + "'}]"});
    const double expected = 100 * kBytesALink / 4096 * 1e-4;
    EXPECT_NEAR(run.result.lost_frames, expected, 4 * std::sqrt(expected));
    const link::PortCounters& port = run.result.ports.at(2);
    EXPECT_EQ(port.crc_errors + port.uncorrectable_codewords + port.corrected_bits, 0);
    EXPECT_GT(port.out_of_sequence, 0.9 * expected);
    EXPECT_EQ(run.receiver.rx_missed_errors, cause == "host" ? run.result.lost_frames : 0);
  }
  EXPECT_THROW(sim_config({"links=[{from=1, pre_fec_ber=1e-9, cause='host'}]"}), InputError);
}

TEST(OtherCauses, ASwitchStallsASenderWithPauseFrames) {
  const LoadWatcher run({"links=[{from=1, stall='1ms', every='10ms', cause='switch'}]"});
  // The longest pause at 400G lasts 83.9 us.
  EXPECT_NEAR(run.sender.pause_frames, run.result.ports.at(1).stall_seconds / 83.9e-6, 100);
  EXPECT_GT(run.sender.pause_frames, 1000);
}

TEST(OtherCauses, TheTablesOfACaseOrAGuardArePassedOver) {
  EXPECT_NO_THROW(
      sim_config({"guard.every=3", "report.url='x'", "control.slowdown=0", "doctor={}"}));
  EXPECT_THROW(sim_config({"guards.every=3"}), InputError);
}

TEST(OtherCauses, AGpuSlowsFromItsStepOn) {
  const LoadWatcher run({"slow_gpus=[{rank=3, factor=1.5, from_step=41}]"});
  EXPECT_DOUBLE_EQ(run.seconds[39], run.result.clean_step.count());
  EXPECT_DOUBLE_EQ(run.seconds[40], run.result.clean_step.count() + 0.5);
}

TEST(OtherCauses, ABusyStepSendsMoreAndMayErrMore) {
  const LoadWatcher run({"sim.busy={all_reduces=3, episode='5s'}",
                         "links=[{from=1, pre_fec_ber=1e-8, when_busy=true}]"});
  const double clean = run.result.clean_step.count(), longer = clean + 2 * (clean - 1);
  const auto busy = static_cast<double>(std::ranges::count_if(
      run.seconds, [&](double time) { return std::abs(time - longer) < 1e-9; }));
  EXPECT_GT(busy, 5);
  EXPECT_EQ(std::ranges::count(run.seconds, clean), 100 - busy);
  EXPECT_NEAR(run.receiver.rx_bytes, (100 + 2 * busy) * kBytesALink, 1);
  EXPECT_NEAR(run.result.ports.at(2).corrected_bits / (busy * longer * 425e9 * 1e-8), 1, 0.02);
}

}  // namespace
}  // namespace ringfault::test
