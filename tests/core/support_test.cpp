#include <atomic>

#include "ringfault/core/deadline.hpp"
#include "ringfault/core/output_file.hpp"
#include "ringfault/core/random.hpp"
#include "ringfault/core/statistics.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/units.hpp"
#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

TEST(Random, IsPhilox4x64) {
  // The all-zero known-answer vector that Random123 publishes for ten rounds.
  EXPECT_THAT(RandomStream(0, Purpose{}).block({}),
              testing::ElementsAre(0x16554d9eca36314cU, 0xdb20fe9d672d0fdcU, 0xd7e772cee186176bU,
                                   0x7e68b68aec7ba23bU));
}

TEST(Random, NormalHasMeanZeroAndVarianceOne) {
  constexpr int kDraws = 100'000;
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < kDraws; ++i) {
    const double value = RandomStream(1, Purpose::initial_weights).normal({.index = i});
    sum += value;
    squares += value * value;
  }
  EXPECT_NEAR(sum / kDraws, 0, 0.01);
  EXPECT_NEAR(squares / kDraws, 1, 0.015);
}

TEST(StreamMedian, IsExactWhileItFitsAndCloseAfterwards) {
  StreamMedian median(1000);
  EXPECT_EQ(median.value(), std::nullopt);
  for (const double value : {9.0, 1.0, 4.0, 2.0}) median.add(value);
  EXPECT_EQ(median.value(), 3.0);
  for (int i = 0; i < 100'000; ++i) median.add(i);
  EXPECT_NEAR(median.value().value_or(0), 50'000, 5000);
}

TEST(ThreadPool, RunsEveryTaskOnceAndRethrowsTheFirstFailure) {
  ThreadPool pool(3);
  std::vector<std::atomic<int>> runs(50);
  const auto task = [&](int index) {
    ++runs[index];
    if (index % 10 == 7) throw InputError(std::to_string(index));
  };
  for (int round = 0; round < 20; ++round) {
    EXPECT_EQ(refusal_of([&] { pool.for_each(50, task); }), "7");
  }
  for (const std::atomic<int>& count : runs) EXPECT_EQ(count, 20);
}

TEST(Deadline, EndsTheProcessOnlyWhenACallHangs) {
  const auto work = [](Duration call_time) {
    CallWatch watch(Duration(0.5), "it hangs");
    std::this_thread::sleep_for(Duration(0.7));
    const auto call = watch.enter();
    std::this_thread::sleep_for(call_time);
  };
  work(Duration(0));
  EXPECT_EXIT(work(Duration(60)), testing::ExitedWithCode(3), "it hangs");
}

TEST(OutputFile, AppearsOnlyOnCommitAndSparesWhatExists) {
  const Scratch scratch;
  { const OutputFile abandoned(scratch.path("a"), Overwrite::refuse); }
  EXPECT_THAT(scratch.names(), testing::IsEmpty());

  OutputFile late(scratch.path("a"), Overwrite::refuse);
  OutputFile::remove_leftovers(scratch.path("a"));
  EXPECT_TRUE(std::filesystem::exists(late.partial_path()));
  scratch.write("a", "theirs");
  EXPECT_THROW(late.commit(), RunError);
  EXPECT_EQ(scratch.read("a"), "theirs");
  EXPECT_THROW(OutputFile(scratch.path("a"), Overwrite::refuse), InputError);
}

TEST(Units, SizesNeedAUnit) {
  EXPECT_EQ(parse_size("25MiB"), 25 << 20);
  EXPECT_EQ(parse_size(" 1.5 kB"), 1500);
  for (const char* bad : {"25", "MiB", "-1B", "nanB", "1e30GB", "3 parsecs"}) {
    EXPECT_EQ(parse_size(bad), std::nullopt) << bad;
  }
}

TEST(Text, ReadsWell) {
  EXPECT_EQ(numbered("rank", {1, 2, 8, 9, 10}), "ranks 1, 2 and 8-10");
  EXPECT_EQ(counted(1234567, "step"), "1,234,567 steps");
  EXPECT_EQ(printable("a\x1b[2Jb"), "a\\x1b[2Jb");
}

}  // namespace
}  // namespace ringfault::test
