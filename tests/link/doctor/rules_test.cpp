#include <numbers>

#include "link/doctor/clinic.hpp"
#include "ringfault/link/doctor/acceptance.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using ::testing::HasSubstr;

class LineRules : public Clinic {};

TEST_F(LineRules, NothingKnownIsNotClean) {
  port()[Counter::rx_bytes] = total(1e12);
  EXPECT_EQ(diagnose(), Verdict::unknown);
  port()[Counter::corrected_bits] = total(1e9);
  EXPECT_EQ(diagnose("ports.speed = '400G'"), Verdict::unknown) << "a total is no rate";
  EXPECT_FALSE(diagnosis_.ports[0].pre_fec_ber);
  port()[Counter::crc_errors] = total(0);
  EXPECT_EQ(diagnose(), Verdict::clean);
}

TEST_F(LineRules, OneLossIsBadUnlessItIsKnownToBeOld) {
  port()[Counter::uncorrectable_codewords] = total(1);
  EXPECT_EQ(diagnose(), Verdict::bad);
  EXPECT_EQ(diagnose("allowed.uncorrectable = 1"), Verdict::clean);
  port()[Counter::uncorrectable_codewords] = rising(steady(0), 40);
  EXPECT_EQ(diagnose(), Verdict::watch);
  port()[Counter::crc_errors] = rising(steady(500));
  EXPECT_EQ(diagnose(), Verdict::bad);
  EXPECT_THAT(reasons(), HasSubstr("1,800,000 CRC errors in 60 min"));
  // 500 drops a second at 20 us take 1% of the time.
  EXPECT_NEAR(diagnosis_.ports[0].cost.value_or(doctor::Cost()).slowdown, 1 / 0.99 - 1, 1e-9);
}

TEST_F(LineRules, AnNvLinkThatReplaysGetsItsOwnAdvice) {
  port().device = "GPU0/nvlink3";
  port()[Counter::replays] = total(5);
  EXPECT_EQ(diagnose(), Verdict::watch);
  EXPECT_THAT(diagnosis_.next_steps.at(0), HasSubstr("reset its GPUs"));
  port()[Counter::replays] = rising(steady(1));
  EXPECT_EQ(diagnose(), Verdict::bad);
  EXPECT_THAT(diagnosis_.next_steps, ::testing::Each(::testing::Not(HasSubstr("cable"))));
}

TEST_F(LineRules, FramesThatWereDamagedEarlierDoNotMakeThisLinkBad) {
  port()[Counter::crc_errors] = total(12);
  port()[Counter::stomped_frames] = total(12);
  port()[Counter::stomped_frames].quirk = readers::Quirk::repeats_crc_errors;
  EXPECT_EQ(diagnose(), Verdict::watch);
  port()[Counter::crc_errors] = total(13);
  EXPECT_EQ(diagnose(), Verdict::bad);
}

TEST_F(LineRules, APortThatIsSlowerThanItsNamesakesHasTrainedDown) {
  for (int host = 0; host < 4; ++host) {
    port(host).device = "mlx5_0";
    port(host).bits_per_second = host == 0 ? 200e9 : 400e9;
  }
  EXPECT_EQ(diagnose(), Verdict::watch);
  port().ranks = {0};
  EXPECT_EQ(diagnose(), Verdict::bad);
  port().device = "eno1";
  EXPECT_EQ(diagnose(), Verdict::unknown);
}

TEST_F(LineRules, ALaneFarUnderTheOthersNeedsNoFloor) {
  port().module.lanes = {{.rx_power_dbm = once(0.5)}, {.rx_power_dbm = once(-4)}};
  EXPECT_EQ(diagnose(), Verdict::unknown);
  port().module.lanes[1].rx_power_dbm = once(-12);
  EXPECT_EQ(diagnose(), Verdict::watch);
  EXPECT_THAT(reasons(), HasSubstr("12.5 dB under the brightest lane"));
}

TEST_F(LineRules, TheCarrierThatWasDownAtBootIsNoFault) {
  port()[Counter::crc_errors] = total(0);
  port()[Counter::link_downs] = total(1);
  EXPECT_EQ(diagnose(), Verdict::watch);
  port()[Counter::link_downs].quirk = readers::Quirk::counts_boot;
  EXPECT_EQ(diagnose(), Verdict::clean);
  port()[Counter::link_downs] = rising([](double time) { return time == 605 ? 0.1 : 0; }, 1);
  port()[Counter::link_downs].quirk = readers::Quirk::counts_boot;
  EXPECT_EQ(diagnose(), Verdict::bad);
}

TEST_F(LineRules, TheBerHasThreeBands) {
  port().bits_per_second = 400e9;
  for (const auto& [ber, verdict] : {std::pair(9e-10, Verdict::clean),
                                     {1e-9, Verdict::watch},
                                     {1e-7, Verdict::watch},
                                     {2e-7, Verdict::bad}}) {
    port()[Counter::corrected_bits] = rising(steady(ber * 400e9), 1e15);
    EXPECT_EQ(diagnose(), verdict) << ber;
    EXPECT_NEAR(diagnosis_.ports[0].pre_fec_ber.value_or(0), ber, ber * 1e-6);
  }
  EXPECT_EQ(diagnose("ber.hurts = 1e-6"), Verdict::watch);
}

TEST_F(LineRules, ABerThatRoseLatelyIsNotDilutedByTheTimeBefore) {
  samples_ = 2160;
  const auto spell = [](double from, double to, double ber) {
    return [=](double time) { return 400e9 * (time > from && time < to ? ber : 1e-12); };
  };
  port().bits_per_second = 400e9;
  port()[Counter::corrected_bits] = rising(spell(20640, 21600, 1e-6));
  EXPECT_EQ(diagnose(), Verdict::bad);
  EXPECT_THAT(reasons(), HasSubstr("1e-6 in the last 10"));
  EXPECT_EQ(diagnosis_.ports[0].pre_fec_ber_basis, "latest");
  EXPECT_EQ(diagnose("ber.window = '6h'"), Verdict::watch);
  port()[Counter::corrected_bits] = rising(spell(20640, 21600, 1e-7));
  EXPECT_EQ(diagnose(), Verdict::watch);
  port()[Counter::corrected_bits] = rising(spell(600, 1560, 1e-6));
  EXPECT_EQ(diagnose(), Verdict::watch);
  EXPECT_THAT(reasons(), HasSubstr("has reached 1e-6, and was above 1e-7 for 16"));

  port() = {.name = "by its histogram"};
  port()[Counter::codewords] = rising(steady(400e9 / 5440));
  port().histogram = {{0, 0, port()[Counter::codewords]},
                      {2, 2, rising(spell(20640, 21600, 5e-7))}};
  EXPECT_EQ(diagnose(), Verdict::bad);
  EXPECT_NEAR(diagnosis_.ports[0].pre_fec_ber.value_or(0), 1e-6, 1e-9);
}

TEST_F(LineRules, AReportedBerIsBadIfItLastsOrGoesOn) {
  const auto verdict = [&](int readings, double from, double to) {
    samples_ = readings - 1;
    port().pre_fec_ber =
        gauge([=](double time) { return time >= from && time <= to ? 1e-5 : 1e-12; });
    return diagnose();
  };
  EXPECT_EQ(verdict(5, 10, 30), Verdict::bad);
  EXPECT_THAT(reasons(), HasSubstr("6e-6 on average"));
  EXPECT_EQ(verdict(41, 200, 200), Verdict::watch);
  EXPECT_THAT(reasons(), HasSubstr("has reached 1e-5"));
  EXPECT_EQ(verdict(41, 400, 400), Verdict::bad);
  EXPECT_EQ(verdict(2, 0, 0), Verdict::watch) << "it was mended";
}

TEST_F(LineRules, TheLanesBersStandInForThePorts) {
  port().lanes = {{.pre_fec_ber = once(1e-5)}, {.pre_fec_ber = once(2e-5)}};
  EXPECT_EQ(diagnose(), Verdict::bad);
  EXPECT_NEAR(diagnosis_.ports[0].pre_fec_ber.value_or(0), 1.5e-5, 1e-12);
  port().lanes = {{.pre_fec_ber = once(1e-7)}, {.pre_fec_ber = once(1e-7)}};
  EXPECT_EQ(diagnose(), Verdict::watch);
}

TEST_F(LineRules, WithoutASpeedTheFastestBoundsTheBer) {
  port()[Counter::corrected_bits] = rising(steady(4e7));
  EXPECT_EQ(diagnose(), Verdict::bad);
  EXPECT_THAT(reasons(), HasSubstr("at least 2.5e-5"));
  EXPECT_FALSE(diagnosis_.ports[0].pre_fec_ber);
  port()[Counter::corrected_bits] = rising(steady(1e-7 * 1.6e12));
  EXPECT_EQ(diagnose(), Verdict::watch);
  port()[Counter::corrected_bits] = rising(steady(100));
  EXPECT_EQ(diagnose(), Verdict::unknown) << "a lower bound clears no port";
}

TEST_F(LineRules, APostFecBerCountsAtAnyReadingAndBesideACountOfZero) {
  const auto accepted = [&] { return doctor::Acceptance(diagnosis_, evidence_, settings_).result; };
  port().bits_per_second = 400e9;
  port().post_fec_ber = gauge([](double time) { return time == 100 ? 1e-9 : 0; });
  EXPECT_EQ(diagnose(), Verdict::bad);
  port().post_fec_ber = gauge(steady(1e-9));
  port()[Counter::crc_errors] = rising(steady(0));
  EXPECT_EQ(diagnose(), Verdict::bad);
  port()[Counter::crc_errors] = rising(steady(0), 40);
  EXPECT_EQ(diagnose(), Verdict::watch) << "the old losses may be all";
  EXPECT_EQ(accepted(), doctor::Acceptance::Result::fail);
  port().post_fec_ber = gauge(steady(0));
  diagnose();
  EXPECT_EQ(accepted(), doctor::Acceptance::Result::pass);
}

TEST_F(LineRules, AHistogramsTailIsExtrapolated) {
  // Each bin has a tenth of the last, so bins 16 to 20 hold 1.1111e-6 codewords.
  port()[Counter::codewords] = total(1e16);
  port().histogram.push_back({0, 0, total(1e16)});
  for (int bin = 1; bin <= 6; ++bin)
    port().histogram.push_back({bin, bin, total(std::pow(10, 10 - bin))});
  EXPECT_EQ(diagnose(), Verdict::clean);
  EXPECT_NEAR(diagnosis_.ports[0].modelled_loss_ratio.value_or(0), 1.1111e-22, 1e-26);
  EXPECT_EQ(diagnose("histogram.loss_ratio = 1e-23"), Verdict::bad);
  port().histogram.push_back({7, 7, total(1e3)});
  EXPECT_EQ(diagnose(), Verdict::watch);
}

TEST_F(LineRules, OneLaneStandsOutButAnUnusedOneDoesNot) {
  port()[Counter::crc_errors] = total(0);
  port().lanes = {{total(5e6)}, {total(0)}, {total(0)}, {total(0)}};
  EXPECT_EQ(diagnose(), Verdict::clean);
  port().lanes[2].corrected_bits = total(1e9);
  EXPECT_EQ(diagnose(), Verdict::watch);
  EXPECT_EQ(doctor::lane_at_fault(diagnosis_.ports[0]), 2);
}

TEST_F(LineRules, CorrectionsMustStopWithTheTraffic) {
  const auto busy = [](double time) { return time < 1800 ? 1.0 : 0.0; };
  port()[Counter::crc_errors] = rising(steady(0));
  port()[Counter::rx_bytes] = rising([&](double time) { return 1e10 * busy(time) + 100; });
  port()[Counter::corrected_bits] = rising([&](double time) { return 50 * busy(time); });
  EXPECT_EQ(diagnose(), Verdict::clean);
  port()[Counter::corrected_bits] = rising(steady(50));
  EXPECT_EQ(diagnose(), Verdict::watch);
  EXPECT_THAT(reasons(), HasSubstr("90,000 in 30 min without traffic"));
}

TEST_F(LineRules, ARateThatDoublesInADayIsFailing) {
  constexpr double kDay = 86400;
  const auto verdict = [&](double days, const OfTime& rate) {
    every_ = days * kDay / samples_;
    port()[Counter::crc_errors] = rising(steady(0));
    port()[Counter::corrected_bits] = rising(rate);
    return diagnose();
  };
  for (const double days : {1, 2, 7}) {
    EXPECT_EQ(verdict(days, [](double time) { return 50 * std::exp2(time / kDay); }), Verdict::bad);
    EXPECT_THAT(reasons(), HasSubstr("doubles every 24.0 h"));
    EXPECT_EQ(verdict(days, [](double time) { return 50 * std::exp2(time / kDay / 2); }),
              Verdict::clean);
  }
  const auto daily = [](double time) {
    return 50 - 30 * std::sin(2 * std::numbers::pi * time / kDay);
  };
  EXPECT_EQ(verdict(3, daily), Verdict::clean);
  EXPECT_EQ(verdict(2, [](double time) { return time > 1.95 * kDay ? 1500 : 50; }), Verdict::clean);
}

class OpticsRules : public Clinic {
 protected:
  readers::Module& fit(std::initializer_list<double> rx, std::size_t index = 0) {
    readers::Module& module = port(index).module = {.temperature_c = once(50)};
    module.rx_power_limits = {.low_alarm = -10, .high_alarm = 6};
    for (const double dbm : rx) module.lanes.push_back({once(dbm), once(1), once(8)});
    return module;
  }
};

TEST_F(OpticsRules, PowerIsJudgedAgainstTheModulesFloor) {
  fit({-6, -7});
  EXPECT_EQ(diagnose(), Verdict::clean);
  fit({-6, -9});
  EXPECT_EQ(diagnose(), Verdict::watch);
  fit({-6, -11});
  EXPECT_EQ(diagnose(), Verdict::bad);
  EXPECT_THAT(reasons(), HasSubstr("lane 1 (channel 2)"));
  port().module.rx_power_limits = {};
  EXPECT_EQ(diagnose(), Verdict::unknown);
  fit({0.5}).temperature_c = once(71);
  EXPECT_EQ(diagnose(), Verdict::watch);
  EXPECT_EQ(diagnose("optics.hot_c = 75"), Verdict::clean);
}

TEST_F(OpticsRules, ASpellOfHeatOrDimLightIsRemembered) {
  const auto spell = [](double usual, double worst) {
    return [=](double time) { return time > 600 && time < 700 ? worst : usual; };
  };
  fit({0.5}).temperature_c = gauge(spell(50, 74));
  port().module.lanes[0].rx_power_dbm = gauge(spell(0.5, -12));
  EXPECT_EQ(diagnose(), Verdict::watch);
  EXPECT_THAT(reasons(), HasSubstr("has reached 74.0 C"));
  EXPECT_THAT(reasons(), HasSubstr("has been under the module's floor"));
}

TEST_F(OpticsRules, UnusedLanesCopperAndNonsenseAreNoFault) {
  fit({0.5, 0.5, 0.5, -40});
  EXPECT_EQ(diagnose(), Verdict::bad) << "its own laser is on, so the lane is in use";
  port().module.lanes[3].tx_power_dbm = once(-40);
  EXPECT_EQ(diagnose(), Verdict::clean);
  fit({-40, -40}).medium = readers::Medium::copper;
  EXPECT_EQ(diagnose(), Verdict::unknown);
  EXPECT_TRUE(diagnosis_.ports[0].rx_power_dbm.empty());
  fit({0.5, 8.16}).temperature_c = once(255);
  EXPECT_EQ(diagnose(), Verdict::clean);
  EXPECT_FALSE(diagnosis_.ports[0].temperature_c);
}

TEST_F(OpticsRules, DriftIsMeasuredFromTheSavedBaseline) {
  constexpr double kWeek = 7 * 86400;
  const Scratch scratch;
  fit({1, 1}).serial = "A";
  const std::string saved = scratch.write("b.json", doctor::Baseline::of(evidence_, 0).text());
  context_.baseline = doctor::Baseline::load(saved, 4 * kWeek);
  fit({1, -1}).serial = "A";
  EXPECT_EQ(diagnose(), Verdict::watch);
  EXPECT_THAT(reasons(), HasSubstr("from 1.00 at install to -1.00 dBm; -0.50 dB a week"));
  port().module.lanes[0].bias_ma = once(11);
  EXPECT_EQ(diagnose(), Verdict::bad);
  EXPECT_TRUE(doctor::transmits_at_fault(diagnosis_.ports[0]));
  port().module.serial = "B";
  EXPECT_EQ(diagnose(), Verdict::clean);

  context_.baseline = {};
  every_ = kWeek;
  samples_ = 3;
  port().module.lanes[1].rx_power_dbm = gauge([](double time) { return 1 - time / kWeek * 0.75; });
  EXPECT_EQ(diagnose(), Verdict::watch);
  EXPECT_THAT(reasons(), HasSubstr("by week 1.00, 0.25, -0.50, -1.25"));
}

TEST_F(OpticsRules, BothEndsOfACableAreCompared) {
  fit({-11});
  fit({0.5}, 1);
  port(0).peer = "p1";
  port(1).peer = "p0";
  diagnose();
  EXPECT_THAT(reasons(), HasSubstr("12.0 dB are lost"));
  EXPECT_THAT(reasons(), HasSubstr("one-way"));
  port(1)[Counter::crc_errors] = total(9);
  diagnose();
  EXPECT_THAT(reasons(), HasSubstr("suspect the cable"));
  port(1).module.lanes[0].tx_power_dbm = once(-10);
  port(1).module.tx_power_limits.low_alarm = -8;
  diagnose();
  EXPECT_THAT(reasons(), HasSubstr("transmitter at the other end"));
}

TEST_F(LineRules, AcceptanceTakesThreeOverTheBerInBits) {
  using Result = doctor::Acceptance::Result;
  const auto accept = [&](const char* toml) {
    diagnose(toml);
    return doctor::Acceptance(diagnosis_, evidence_, settings_);
  };
  port().bits_per_second = 400e9;
  port()[Counter::crc_errors] = total(0);
  EXPECT_EQ(accept("").result, Result::incomplete);
  port()[Counter::crc_errors] = rising(steady(0));
  EXPECT_EQ(accept("accept.ber = 1e-14").result, Result::pass);
  const doctor::Acceptance longer = accept("accept.ber = 1e-15");
  EXPECT_EQ(longer.result, Result::incomplete);
  EXPECT_NEAR(longer.ports[0].seconds_needed.value_or(0), 2.9957e15 / 400e9, 0.1);
  port().peer = "absent";
  EXPECT_EQ(accept("").result, Result::incomplete);
  port()[Counter::uncorrectable_codewords] = total(1);
  EXPECT_EQ(accept("").result, Result::fail);
}

}  // namespace
}  // namespace ringfault::test
