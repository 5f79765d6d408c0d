#include <fmt/core.h>

#include <bit>
#include <random>

#include "files.hpp"
#include "ringfault/core/error.hpp"

namespace ringfault::readers {
namespace {

// One reading every 10 s.
Count count_from(const std::string& name, const std::vector<double>& values) {
  std::string text = fmt::format("time,{}\n", name);
  for (std::size_t i = 0; i < values.size(); ++i)
    text += fmt::format("{:.0f},{:.0f}\n", kMonday + 10.0 * i, values[i]);
  const Evidence evidence = read_text(text);
  return *std::ranges::find_if(evidence.ports.at(0).counts, &Count::known);
}

TEST(Counters, OneReadingIsATotalAndNoRate) {
  const Count count = count_from("crc_errors", {7});
  EXPECT_EQ(count.total, 7);
  EXPECT_FALSE(count.growth);
}

TEST(Counters, AResetIsNoWrap) {
  const Count count = count_from("crc_errors", {4e9, 4e9 + 5, 2, 3});
  EXPECT_EQ(gain_of(count), gain(8, 30));
  EXPECT_EQ(std::pair(count.resets, count.wraps), std::pair(1, 0));
}

TEST(Counters, AWrapIsBridged) {
  const Count count = count_from("corrected_bits", {0x1p32 - 1500, 0x1p32 - 500, 500, 1500});
  EXPECT_EQ(gain_of(count), gain(3000, 30));
  EXPECT_EQ(std::pair(count.resets, count.wraps), std::pair(0, 1));
}

TEST(Counters, AtItsCeilingACounterSaysNothingMore) {
  const Count count = count_from("symbol_error", {65000, 65535, 65535, 65535});
  EXPECT_TRUE(count.saturated);
  EXPECT_EQ(gain_of(count), gain(535, 10));
}

TEST(Counters, AFailedReadIsNoResetAndNoBurst) {
  EXPECT_EQ(gain_of(count_from("crc_errors", {900, 900, 0, 900, 901})), gain(1, 40));
}

TEST(Counters, CountsOfEachIntervalAreAddedUp) {
  EXPECT_EQ(gain_of(count_from("crc_errors", {1, 5, 2, 6, 1, 7, 3, 4, 1})), gain(29, 80));
}

TEST(Counters, AGapIsALongerIntervalAndAnEmptyCellIsUnknown) {
  const Evidence evidence = read_text("time_s,crc_errors,corrected_bits\n0,1,\n10,,N/A\n500,3,\n");
  const Port& port = evidence.ports.at(0);
  EXPECT_EQ(gain_of(port[Counter::crc_errors]), gain(2, 500));
  EXPECT_FALSE(port[Counter::corrected_bits].known());
}

TEST(Counters, ALastLineThatWasCutOffIsNoReset) {
  const Evidence evidence = read_files({{"in.csv", "time_s,crc_errors\n0,1200\n10,1300\n20,14"}});
  EXPECT_EQ(evidence.ports.at(0)[Counter::crc_errors].total, 1300);
  EXPECT_THAT(evidence.unread.at(0).cause, HasSubstr("line 4: the last line has no end"));
}

TEST(Counters, PackingLosesNothing) {
  std::mt19937_64 random(1);
  const auto times = std::make_shared<Series::Times>();
  for (int round = 0; round < 20; ++round) {
    Series series(Clock::utc, times);
    std::map<double, double> expected;
    for (int i = 0; i < 300; ++i) {
      const double time = round % 2 == 0 ? 2.0 * i + random() % 2 : random() % 400;
      const std::array values{0.0, 0.1 * i, -1.0 * (random() % 100),
                              static_cast<double>(random() >> random() % 64)};
      series.add(time, expected[time] = values[random() % 4]);
    }
    std::map<double, double> unpacked;
    for (const auto& [time, value] : series.readings()) unpacked.emplace(time, value);
    EXPECT_EQ(unpacked, expected);
  }
}

TEST(Clocks, ADateMayBeSpelledInManyWays) {
  for (const char* text : {"2026-03-02T09:00:00Z", "2026-03-02 10:00+01:00",
                           "Mon Mar  2 09:00:00 UTC 2026", "Mon 02 Mar 2026 01:00:00 AM PST",
                           "02.03.2026 09:00", "20260302T0900", "1772442000", "1772442000000"}) {
    EXPECT_EQ(parse_time(text, ""), kMonday) << text;
  }
  EXPECT_EQ(parse_time("2026-03-02 10:00", "Europe/Berlin"), kMonday);
  for (const char* text :
       {"2026-03-02 14:30 +0530", "2026-03-02 11:00 UTC+2", "2026-03-02T04:00-05"})
    EXPECT_EQ(parse_time(text, "Asia/Tokyo"), kMonday) << text;
  EXPECT_EQ(parse_time("2026-03-02 05:30:00,25", "-03:30"), kMonday + 0.25);
  EXPECT_THROW(parse_time("2026-02-30 09:00", ""), InputError);
  for (const char* zone : {"Europe", "/etc/localtime", "../zoneinfo/UTC", "+15:00"})
    EXPECT_THROW(parse_time("2026-03-02 09:00", zone), InputError) << zone;
  EXPECT_THROW(parse_time("03/02/2026 09:00", ""), InputError);
  EXPECT_THROW(read_text("", {.time_zone = "Mars/Olympus"}), InputError);
}

TEST(Clocks, TheHourThatComesTwiceStaysInOrder) {
  const Evidence evidence = read_text(
      "time,crc_errors\n2026-10-25 01:59,0\n2026-10-25 02:29,1\n2026-10-25 02:59,2\n2026-10-25 "
      "02:01,3\n2026-10-25 03:00,4\n",
      {.time_zone = "Europe/Berlin"});
  EXPECT_EQ(gain_of(evidence.ports.at(0)[Counter::crc_errors]), gain(4, 121 * 60));
  EXPECT_EQ(evidence.ports[0][Counter::crc_errors].resets, 0);
}

TEST(Clocks, ZonesOffsetsAndASpanApplyToTheirFilesAndHosts) {
  const Evidence evidence =
      read_files({{"c.csv",
                   "time,port,crc_errors\n2026-03-02 08:00,a:eth0,0\n2026-03-02 "
                   "09:00,a:eth0,1\n2026-03-02 09:00,b:eth0,1\n"},
                  {"s.csv", "time,step,seconds\n2026-03-02 11:00,1,2\n"}},
                 {.time_zones = {{"s.csv", "+02:00"}},
                  .clock_offsets = {{"b", 30}, {"s.csv", 5}, {"typo", 1}},
                  .since = kMonday});
  EXPECT_EQ(evidence.ports.at(0)[Counter::crc_errors].readings.size(), 1);
  EXPECT_EQ(evidence.ports.at(1)[Counter::crc_errors].readings.readings().at(0).time, kMonday + 30);
  EXPECT_EQ(evidence.runs.at(0).steps.at(0).end_time, kMonday + 5);
  EXPECT_THAT(evidence.notes, Contains(HasSubstr("'typo' applies to nothing")));
}

}  // namespace
}  // namespace ringfault::readers
