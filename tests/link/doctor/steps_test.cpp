#include "link/doctor/clinic.hpp"
#include "ringfault/core/random.hpp"
#include "ringfault/link/doctor/association.hpp"

namespace ringfault::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// 1 in about a third of the minutes, and else 0.
double spell(int owner, double time) {
  const auto minute = static_cast<Step>(time / 60 + 10);
  return RandomStream(1, Purpose::link_episodes, owner).uniform({minute}) < 0.3 ? 1 : 0;
}

double scatter(int owner, double time) {
  return RandomStream(1, Purpose::jitter, owner).normal({static_cast<Step>(time * 100)});
}

// Eight ports that correct errors in spells of their own.
class StepsBesideErrors : public Clinic {
 protected:
  StepsBesideErrors() {
    for (int index = 0; index < 8; ++index) {
      port(index).bits_per_second = 400e9;
      correct(index, [index](double time) { return spell(index, time); });
      port(index)[Counter::rx_bytes] = rising(steady(1e10));
    }
  }

  void correct(int index, const OfTime& level) {
    port(index)[Counter::corrected_bits] =
        rising([&](double time) { return 1000 + 9000 * level(time) + 100 * scatter(index, time); });
  }
  void run_slowed_by(const OfTime& share) {
    add_run([&](double time) { return 1 + share(time) + 0.03 * scatter(99, time); });
  }
};

TEST_F(StepsBesideErrors, ThePortIsFoundWithItsLagAndCost) {
  run_slowed_by([](double time) { return 0.2 * spell(5, time - 30); });
  diagnose();
  ASSERT_THAT(diagnosis_.suspects, ElementsAre(5));
  const doctor::PortDiagnosis& suspect = diagnosis_.ports[5];
  EXPECT_EQ(suspect.effect.value_or(doctor::StepEffect()).lag_seconds, 30);
  const double slowdown = 3600 / static_cast<double>(evidence_.runs[0].steps.size()) - 1;
  EXPECT_NEAR(suspect.cost.value_or(doctor::Cost()).slowdown, slowdown, 0.003);
  EXPECT_EQ(suspect.verdict, Verdict::bad);

  port(5)[Counter::crc_errors] = rising(steady(0));
  port(2)[Counter::crc_errors] = rising(steady(1));
  diagnose();
  EXPECT_THAT(diagnosis_.suspects, ElementsAre(5, 2)) << "by cost";
  EXPECT_EQ(diagnosis_.ports[5].verdict, Verdict::watch) << "it lost nothing";
}

TEST_F(StepsBesideErrors, TrafficThatDrivesBothIsNotALink) {
  const auto load = [](double time) { return spell(5, time) + 0.3 * std::sin(time / 100) + 0.3; };
  correct(5, load);
  run_slowed_by([&](double time) { return 0.2 * load(time); });
  diagnose();
  ASSERT_THAT(diagnosis_.suspects, ElementsAre(5))
      << "without the traffic it would be blamed: " << diagnosis_.answer;
  for (readers::Port& one : evidence_.ports)
    one[Counter::rx_bytes] = rising([&](double time) { return 1e10 * (1 + load(time)); });
  diagnose();
  EXPECT_THAT(diagnosis_.suspects, IsEmpty());
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::traffic);
}

TEST_F(StepsBesideErrors, BusySpellsAndALateClockDoNotHideASmallCost) {
  const auto seconds = [](double time) {
    return 1 + 0.6 * spell(50, time) + 0.04 * spell(5, time);
  };
  for (readers::Port& one : evidence_.ports) {
    one[Counter::rx_bytes] =
        rising([&](double time) { return 1e10 * (1 + 2 * spell(50, time)) / seconds(time); });
  }
  for (readers::StepRecord& record : add_run(seconds).steps)
    record.end_time = record.end_time.value_or(0) + 45;
  diagnose();
  ASSERT_THAT(diagnosis_.suspects, ElementsAre(5)) << diagnosis_.answer;
  EXPECT_NEAR(diagnosis_.ports[5].effect.value_or(doctor::StepEffect()).lag_seconds, 45, 2);
}

TEST_F(StepsBesideErrors, CheckpointsDoNotHideASmallCost) {
  int step = 0;
  run_slowed_by([&](double time) { return 0.04 * spell(5, time) + (++step % 70 == 0 ? 8 : 0); });
  diagnose();
  EXPECT_THAT(diagnosis_.suspects, ElementsAre(5)) << diagnosis_.answer;
}

TEST_F(StepsBesideErrors, WhatMovesAllPortsIsNotOneLink) {
  for (int index = 0; index < 8; ++index)
    correct(index, [](double time) { return spell(5, time); });
  run_slowed_by([](double time) { return 0.2 * spell(5, time); });
  diagnose();
  EXPECT_THAT(diagnosis_.suspects, IsEmpty());
  EXPECT_THAT(diagnosis_.answer, HasSubstr("8 of 8 ports"));
}

TEST_F(StepsBesideErrors, ItNamesWhatIsNotTheLinks) {
  run_slowed_by([](double time) { return 0.2 * spell(50, time); });
  diagnose();
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::none);
  port(1)[Counter::rx_missed] = rising(steady(100));
  diagnose();
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::host);
  port(2)[Counter::rx_pause] = rising([](double time) { return 100 * spell(50, time); });
  port(3)[Counter::crc_errors] = rising(steady(0.1));
  diagnose();
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::congestion) << "only that follows the steps";
  EXPECT_THAT(diagnosis_.suspects, ElementsAre(3)) << "though it costs next to nothing";
}

TEST_F(StepsBesideErrors, PausesAndAFewDropsThatTheStepsDoNotFollowAreAnAside) {
  run_slowed_by(steady(0));
  port(1)[Counter::rx_pause] = rising(steady(50));
  port(2)[Counter::rx_missed] = rising(steady(0.3));
  diagnose();
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::none);
  ASSERT_EQ(diagnosis_.other_causes.size(), 2);
  EXPECT_THAT(diagnosis_.other_causes[1].text, HasSubstr("does not follow it"));
  port(3)[Counter::out_of_sequence] = rising(steady(500));
  diagnose();
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::congestion) << "that many can slow every step";
  evidence_.runs.clear();
  diagnose();
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::host) << "no steps speak against it";
}

TEST_F(StepsBesideErrors, ALogInAnotherZoneIsNoticedButBlamesNoPort) {
  run_slowed_by([](double time) { return 0.2 * spell(50, time); });
  diagnose();
  EXPECT_THAT(diagnosis_.answer, ::testing::Not(HasSubstr("zone")));
  for (const auto& [hours, flag] : {std::pair(0.5, "job=+00:30"), {-8, "job=-08:00"}}) {
    evidence_.runs.clear();
    run_slowed_by([](double time) { return 0.2 * spell(5, time); });
    for (readers::StepRecord& record : evidence_.runs[0].steps)
      record.end_time = record.end_time.value_or(0) + 3600 * hours;
    diagnose();
    EXPECT_THAT(diagnosis_.suspects, IsEmpty());
    EXPECT_EQ(diagnosis_.cause, doctor::Cause::unknown);
    EXPECT_THAT(diagnosis_.answer, HasSubstr("corrected errors of p5"));
    EXPECT_THAT(diagnosis_.next_steps.at(0), HasSubstr(flag));
  }
}

TEST_F(StepsBesideErrors, ALastingRiseWithQuietPortsIsASlowGpu) {
  run_slowed_by([](double time) { return time > 2000 ? 0.05 : 0; });
  diagnose();
  EXPECT_THAT(diagnosis_.suspects, IsEmpty());
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::compute);
  EXPECT_NEAR(
      static_cast<double>(diagnosis_.runs[0].shift.value_or(doctor::Shift()).step.value_or(0)),
      2000, 15);
}

TEST_F(StepsBesideErrors, WhatRoseWithALastingRiseIsItsCause) {
  const auto later = [](double time) { return time > 2000 ? 1.0 : 0.0; };
  add_run([&](double time) { return 1 + 0.04 * later(time) + 0.1 * scatter(99, time); });
  port(1)[Counter::rx_pause] = rising(steady(50));
  diagnose();
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::compute) << "the pauses were there before";
  port(1)[Counter::rx_pause] = rising([&](double time) { return 50 + 500 * later(time); });
  diagnose();
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::congestion);

  port(1)[Counter::rx_pause] = {};
  correct(3, later);
  diagnose();
  EXPECT_THAT(diagnosis_.suspects, IsEmpty()) << "one change may be chance";
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::unknown);
  EXPECT_THAT(diagnosis_.answer, HasSubstr("p3"));
  port(3)[Counter::crc_errors] = rising(later);
  diagnose();
  EXPECT_THAT(diagnosis_.suspects, ElementsAre(3));
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::link) << "though one drop a second models no cost";
}

TEST_F(StepsBesideErrors, ATrickleOfDropsCostsWhatItsTimeoutsDo) {
  const auto timeout = [](double time) {
    return scatter(7, std::floor(time / 10)) > 1 ? 1.0 : 0.0;
  };
  run_slowed_by([&](double time) { return 0.5 * timeout(time); });
  port(4)[Counter::crc_errors] = rising(steady(5));
  port(3)[Counter::timeouts] = rising([&](double time) { return timeout(time) / 10; });
  diagnose();
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::link) << "the drops explain the timeouts";
  evidence_.runs[0].placements.push_back({3, "p3", "p4"});
  diagnose();
  const double slowdown = 3600 / static_cast<double>(evidence_.runs[0].steps.size()) - 1;
  EXPECT_NEAR(diagnosis_.ports[4].cost.value_or(doctor::Cost()).slowdown, slowdown, 0.01);
}

TEST_F(StepsBesideErrors, RunsAreCompared) {
  add_run(steady(1.2));
  add_run(steady(1), "alone").clock = readers::Clock::relative;
  context_.roles["alone"] = doctor::RunRole::one_node;
  diagnose();
  EXPECT_THAT(diagnosis_.comparisons, ElementsAre(HasSubstr("many nodes take 20% longer")));
  diagnose("causes.least_slowdown = 0.25");
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::compute);
  context_.roles["alone"] = doctor::RunRole::remapped;
  diagnose();
  EXPECT_THAT(diagnosis_.comparisons, ElementsAre(HasSubstr("depends on the path")));
}

// The textbook test would call most of these pairs related.
TEST(Association, ItsPValueHoldsForSpellsDriftAndSpikes) {
  constexpr int kPairs = 150;
  int small = 0;
  for (int pair = 0; pair < kPairs; ++pair) {
    std::array<doctor::Track, 2> tracks;
    for (int side = 0; side < 2; ++side) {
      const int owner = 2 * pair + side;
      double walk = 0;
      for (int bin = 0; bin < 200; ++bin) {
        const double noise = scatter(owner, bin);
        const std::array kinds{spell(owner, 6 * bin) + 0.1 * noise, walk += noise,
                               noise > 2 ? 100 : noise};
        tracks[side].push_back(bin % 50 < 3 ? std::nan("") : kinds[pair % 3]);
      }
    }
    const auto found = doctor::associate(tracks[0], tracks[1], 6);
    ASSERT_TRUE(found);
    small += found.value_or(doctor::Association()).p_value < 0.01 ? 1 : 0;
  }
  EXPECT_LE(small, 4) << "1.5 are allowed on average";
}

TEST(Association, ItsPValueHoldsForSpellsThatAllChangeOnTheMinute) {
  int small = 0;
  for (int pair = 0; pair < 200; ++pair) {
    std::array<doctor::Track, 2> tracks;
    for (int bin = 0; bin < 240; ++bin) {
      for (int side = 0; side < 2; ++side) tracks[side].push_back(spell(2 * pair + side, 10 * bin));
    }
    const auto found = doctor::associate(tracks[0], tracks[1], 12);
    small += found.value_or(doctor::Association{.p_value = 0}).p_value < 0.02 ? 1 : 0;
  }
  EXPECT_LE(small, 8) << "4 are allowed on average";
}

}  // namespace
}  // namespace ringfault::test
