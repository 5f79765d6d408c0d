#include <map>

#include "ringfault/link/model/losses.hpp"
#include "ringfault/link/model/wire.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

// 100 frames of 1 us each, a NAK of 20 us and a timeout of 1,000.
struct Mending : testing::Test {
  Mending() { network.retransmission.timeout = Duration(1e-3); }

  // In microseconds, where each of these frames is lost that many times.
  double stall(std::map<std::int64_t, int> losses, bool followed = false) {
    counters = {};
    const auto transmit = [&](link::Frames frames, bool /*resent*/) -> std::optional<link::Frames> {
      for (auto& [frame, times] : losses) {
        if (frame >= frames.first && frame < frames.end && times-- > 0)
          return link::Frames{frame, frame + 1};
      }
      return std::nullopt;
    };
    return std::round(1e9 * link::deliver(100, network, transmit, counters, followed).count()) /
           1e3;
  }

  link::Network network{.bytes_per_second = 4096e6};
  link::PortCounters counters;
};

TEST_F(Mending, GoBackNPaysANakForADropAndATimeoutWhereNoNakComes) {
  EXPECT_EQ(stall({}), 0);
  EXPECT_EQ(stall({{10, 1}, {50, 1}}), 2 * 21);
  EXPECT_EQ(counters.packet_seq_err, 2);
  EXPECT_EQ(counters.out_of_sequence, 2);
  EXPECT_EQ(stall({{99, 1}}), 1001);
  EXPECT_EQ(counters.packet_seq_err, 0);
  EXPECT_EQ(stall({{99, 1}}, true), 21);
  EXPECT_EQ(stall({{10, 2}}), 21 + 1001);
  EXPECT_EQ(counters.crc_errors, 2);
}

TEST_F(Mending, SelectiveRepeatPaysTheNakOnlyNearTheEnd) {
  network.retransmission.selective = true;
  EXPECT_EQ(stall({{10, 1}, {50, 2}}), 3);
  EXPECT_EQ(counters.resent_frames, 3);
  // Lost by 95, sent again from 115, and there at 116.
  EXPECT_EQ(stall({{94, 1}}), 16);
  EXPECT_EQ(stall({{99, 1}}), 1001);
}

TEST_F(Mending, GivesUpAfterItsRetries) {
  EXPECT_EQ(stall({{99, 7}}), 7 * 1001);
  EXPECT_EQ(counters.failures, 0);
  stall({{99, 1000}});
  EXPECT_EQ(counters.timeouts, 8);
  EXPECT_EQ(counters.failures, 1);
}

TEST_F(Mending, CongestionControlAddsItsPauseAndItsSlowSpell) {
  network.retransmission.pfc_pause = Duration(7e-6);
  EXPECT_EQ(stall({{10, 1}}), 21 + 7);
  network.retransmission.ecn_time = Duration(40e-6);
  EXPECT_EQ(stall({{10, 1}}), 21 + 7 + 20) << "half the rate for 40 us";
  EXPECT_EQ(stall({{95, 1}}), 21 + 7 + 5) << "five frames are left";
}

// The simulator draws losses from a rate. This holds it against real frames, codewords and CRCs.
TEST_F(Mending, TheSimulatorLosesWhatRealFramesLose) {
  constexpr int kMessages = 1500;
  std::vector<std::byte> bytes(20'000, std::byte{7});
  const auto fetch = [&] { return std::span(bytes); };
  for (const bool selective : {false, true}) {
    network.retransmission.selective = selective;
    for (const auto& model :
         {link::errors_after_fec(2e-6), link::burst_errors(5e-4, 500, network.line)}) {
      link::PortCounters real;
      link::WireErrors errors{{{model.get(), 1, RandomSequence({1, Purpose::sampling}, 0, 0)}}};
      for (int i = 0; i < kMessages; ++i)
        link::send_over_wire({std::ssize(bytes), fetch}, errors, network, real);

      const link::ErrorProfile profile = model->profile(1);
      RandomSequence random({2, Purpose::sampling}, 0, 0);
      link::LinkTally drawn;
      link::draw_losses(
          {100 * kMessages, 20'000},
          {profile, profile.losses_per_byte(network.line), profile.loss_bytes(network.line)},
          network, random, drawn, [](std::int64_t, Duration) {});
      for (const auto field : {&link::PortCounters::crc_errors, &link::PortCounters::packet_seq_err,
                               &link::PortCounters::timeouts}) {
        const double expected = drawn.counters.*field / 100;
        EXPECT_GT(expected, 40);
        EXPECT_NEAR(real.*field, expected, 4 * std::sqrt(expected) + 0.05 * expected)
            << model->description() << selective;
      }
      EXPECT_EQ(real.undetected_frames, 0);
    }
  }
}

}  // namespace
}  // namespace ringfault::test
