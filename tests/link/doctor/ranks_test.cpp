#include "link/doctor/clinic.hpp"
#include "link/readers/files.hpp"
#include "ringfault/core/random.hpp"

namespace ringfault::test {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// A data-parallel job that computes for 1 s, and whose ranks all wait for the last.
class RankTimes : public Clinic {
 protected:
  using Extra = std::function<double(int rank, int step)>;

  static double nothing(int /*rank*/, int /*step*/) { return 0; }
  double chance(int rank, int step) const {
    return RandomStream(seed_, Purpose::link_episodes, rank).uniform({step});
  }

  void record(const Extra& compute, const Extra& rest = nothing, const Extra& network = nothing) {
    evidence_.runs = {{.name = "job", .clock = readers::Clock::utc, .guard = {"run", ranks_}}};
    readers::Run& run = evidence_.runs[0];
    double now = 0;
    for (int step = 1; step <= steps_; ++step) {
      std::vector<double> computes, busy;
      for (int rank = 0; rank < ranks_; ++rank) {
        const double noise = RandomStream(seed_, Purpose::jitter, rank).normal({step});
        computes.push_back(std::exp(noise_ * noise) + compute(rank, step));
        busy.push_back(computes.back() + 0.1 + rest(rank, step));
      }
      const double seconds = std::ranges::max(busy) + 0.05 + network(0, step);
      run.steps.push_back({.step = step, .seconds = seconds, .end_time = now += seconds});
      for (int rank = 0; rank < ranks_; ++rank)
        run.rank_times.push_back({step, rank, seconds, computes[rank], seconds - busy[rank]});
    }
    diagnose();
  }

  std::vector<int> named() const {
    std::vector<int> ranks;
    for (const doctor::SlowRank& slow : diagnosis_.runs[0].slow_ranks) ranks.push_back(slow.rank);
    std::ranges::sort(ranks);
    return ranks;
  }
  void add_clean_port() {
    port().bits_per_second = 400e9;
    port()[Counter::crc_errors] = rising(steady(0));
    port()[Counter::corrected_bits] = rising(steady(10));
  }

  int ranks_ = 8, steps_ = 200;
  double noise_ = 0.01;
  std::uint64_t seed_ = 1;
};

TEST_F(RankTimes, ARankThatIsSlowFromTheFirstStepIsNamedInAJobOfAnySize) {
  steps_ = 40;
  for (const int ranks : {2, 3, 8, 256}) {
    ranks_ = ranks;
    record([](int rank, int) { return rank == 1 ? 0.1 : 0; });
    ASSERT_THAT(named(), ElementsAre(1)) << ranks;
    EXPECT_NEAR(diagnosis_.runs[0].slow_ranks[0].extra_share, 0.1, 0.01);
    EXPECT_EQ(diagnosis_.cause, doctor::Cause::compute);
    EXPECT_THAT(diagnosis_.answer, HasSubstr("a slow GPU, unless that rank has more work"));
  }
}

TEST_F(RankTimes, TheStepsInWhichRanksWereSlowAreGiven) {
  record([](int rank, int step) { return rank >= 4 && step >= 150 ? 0.2 : 0; });
  EXPECT_THAT(named(), ElementsAre(4, 5, 6, 7));
  EXPECT_THAT(diagnosis_.answer, HasSubstr("from step 150 on: a slow GPU; ranks"));
  record([](int rank, int step) { return rank == 3 && step >= 50 && step < 90 ? 0.2 : 0; });
  EXPECT_THAT(diagnosis_.answer, HasSubstr("in steps 50 to 89"));
}

TEST_F(RankTimes, ARankThatPausesNowAndThenIsNamed) {
  for (const auto& job : {std::pair(2, 0.15), {4, 0.1}, {64, 0.04}, {4, 0.4}}) {
    const int ranks = job.first;
    const double often = job.second;
    ranks_ = ranks;
    record([&](int rank, int step) { return rank == 1 && chance(1, step) < often ? 0.5 : 0; });
    ASSERT_THAT(named(), ElementsAre(1)) << ranks;
    EXPECT_NEAR(diagnosis_.runs[0].slow_ranks[0].extra_seconds, 0.5, 0.02);
    EXPECT_THAT(diagnosis_.answer, HasSubstr("its GPU or its host pauses")) << often;
  }
  record([](int rank, int step) { return rank == 1 && step % 61 == 0 ? 3 : 0; });
  EXPECT_THAT(named(), IsEmpty());
  EXPECT_THAT(diagnosis_.answer, HasSubstr("in 3 of 200 steps, every 61 steps, which may be"));
}

TEST_F(RankTimes, PausesOfAllRanksNameNone) {
  record([&](int rank, int step) { return chance(rank, step) < 0.03 ? 0.5 : 0; });
  EXPECT_THAT(named(), IsEmpty());
  EXPECT_THAT(diagnosis_.answer, HasSubstr("8 ranks pause at different times"));
}

TEST_F(RankTimes, UnevenBatchesAndTheUsualSpreadOfGpusNameNone) {
  steps_ = 60;
  noise_ = 0.3;
  for (seed_ = 1; seed_ <= 30; ++seed_) {
    ranks_ = 2 + static_cast<int>(seed_ % 7);
    record(nothing);
    EXPECT_THAT(named(), IsEmpty()) << seed_;
  }
  ranks_ = 64;
  noise_ = 0.002;
  record([](int rank, int) { return 0.06 * rank / 64; });
  EXPECT_THAT(named(), IsEmpty());
  EXPECT_THAT(diagnosis_.answer, HasSubstr("No rank's compute time stands out."));
}

TEST_F(RankTimes, LogsAndCheckpointsAreNotBlamedOnAGpu) {
  const Extra saves = [](int rank, int step) { return rank == 0 && step % 20 == 0 ? 5 : 0; };
  record(nothing, saves);
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::host);
  EXPECT_THAT(diagnosis_.answer, HasSubstr("between its passes in 10 of 200 steps, every 20"));
  record(saves);
  EXPECT_THAT(diagnosis_.answer, HasSubstr("scheduled work"));
  EXPECT_THAT(diagnosis_.answer, Not(HasSubstr("GPU")));
  record([](int rank, int) { return rank == 5 ? 0.05 : 0; }, saves);
  EXPECT_THAT(diagnosis_.answer, HasSubstr("rank 5"));
}

TEST_F(RankTimes, ARankThatWaitsInsideItsPassIsNotBlamed) {
  ranks_ = 2;
  record([](int rank, int) { return 0.3 * rank; }, [](int rank, int) { return 0.3 * (1 - rank); });
  EXPECT_THAT(named(), IsEmpty());
  EXPECT_THAT(diagnosis_.notes, Contains(HasSubstr("a pass may contain a collective")));
  EXPECT_THAT(diagnosis_.answer, Not(HasSubstr("stands out")));
}

TEST_F(RankTimes, AStageOfAPipelineIsComparedOnlyWithItself) {
  record([](int rank, int) { return rank >= 6 ? 0.3 : 0; });
  evidence_.runs[0].guard = {};
  diagnose();
  EXPECT_THAT(named(), IsEmpty());
  EXPECT_THAT(diagnosis_.notes, Contains(HasSubstr("a column 'stage'")));
  record([](int rank, int) { return rank >= 6 ? 0.3 : (rank == 2 ? 0.1 : 0); });
  for (readers::RankTime& time : evidence_.runs[0].rank_times) time.stage = time.rank / 2;
  diagnose();
  EXPECT_THAT(named(), ElementsAre(2));
}

TEST_F(RankTimes, WhenAllRanksWaitItIsTheNetwork) {
  samples_ = 25;
  add_clean_port();
  record(nothing, nothing, [](int, int step) { return step > 100 ? 0.2 : 0; });
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::network) << "by the ports alone, it would be a GPU";
  EXPECT_THAT(diagnosis_.answer, HasSubstr("to 0.25 s a step at step 101"));
  record(nothing, nothing, [](int, int step) { return step % 50 < 10 ? 0.5 : 0; });
  EXPECT_THAT(diagnosis_.answer, HasSubstr("network in 40 of 200 steps"));
  port()[Counter::crc_errors] = total(500);
  diagnose();
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::link);

  add_clean_port();
  record(nothing);
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::none);
  EXPECT_NEAR(diagnosis_.runs[0].all_reduce_share.value_or(0), 0.05 / 1.164, 0.001);
  record(nothing, [](int, int step) { return step > 100 ? 0.2 : 0; });
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::host);
}

TEST_F(RankTimes, NoRankIsClearedIfOneIsMissingOrTheStepsAreFew) {
  record([](int rank, int step) { return rank == 7 && step > 100 ? 0.2 : 0; });
  std::erase_if(evidence_.runs[0].rank_times, [](const auto& time) { return time.rank == 7; });
  diagnose();
  EXPECT_NE(diagnosis_.cause, doctor::Cause::network);
  EXPECT_THAT(diagnosis_.notes, Contains(HasSubstr("only 7 of 8 ranks")));
  EXPECT_THAT(diagnosis_.answer, Not(HasSubstr("stands out")));
  steps_ = 5;
  record(nothing);
  EXPECT_THAT(diagnosis_.notes, Contains(HasSubstr("too few steps")));
}

TEST_F(RankTimes, TheGuardsFilesOfFormat1AreOneRun) {
  evidence_ = readers::read({RINGFAULT_SOURCE_DIR "/tests/fixtures/0.4.0/step-times"});
  EXPECT_THAT(evidence_.unread, IsEmpty());
  ASSERT_EQ(evidence_.runs.size(), 1);
  EXPECT_EQ(evidence_.runs[0].steps.size(), 16);
  diagnose();
  EXPECT_THAT(diagnosis_.answer, HasSubstr("rank 1 (device gpu-7/cpu1 on gpu-7) takes"));
  EXPECT_THAT(readers::why_unread("# ringfault step times, format 2\nstep,seconds\n1,1\n"),
              HasSubstr("needs a later ringfault"));
}

}  // namespace
}  // namespace ringfault::test
