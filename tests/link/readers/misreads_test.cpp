// Files that invite a plausible wrong number.
#include <cmath>

#include "files.hpp"
#include "ringfault/core/error.hpp"

namespace ringfault::readers {
namespace {

const Count& crc_in(const Evidence& evidence, int port = 0) {
  return evidence.ports.at(port)[Counter::crc_errors];
}

std::string crc_line(int count) {
  return "rx_crc_errors: " + std::to_string(count) + "\n";
}

TEST(Misreads, SnapshotsAreOrderedByTheWordsAndNumbersInTheirPaths) {
  for (const auto& [early, late] : NamedTexts{{"eth0-old.txt", "eth0-new.txt"},
                                              {"pre-eth0.txt", "post-eth0.txt"},
                                              {"eth0-start.txt", "eth0-end.txt"},
                                              {"eth0-9.txt", "eth0-10.txt"},
                                              {"eth0-day1-after.txt", "eth0-day2-before.txt"},
                                              {"before/eth0.txt", "after/eth0.txt"}}) {
    const test::Scratch scratch;
    for (const char* folder : {"before", "after"})
      std::filesystem::create_directory(scratch.path(folder));
    const Evidence evidence =
        read({scratch.write(late, crc_line(500)), scratch.write(early, crc_line(5))});
    EXPECT_EQ(gain_of(crc_in(evidence)), gain(495, -1)) << early;
  }
}

TEST(Misreads, OfUntimedCountsThatFallTheHighestIsJudged) {
  const Evidence evidence =
      read_files({{"eth0-a.txt", crc_line(500)}, {"eth0-b.txt", crc_line(0)}});
  EXPECT_EQ(crc_in(evidence).total, 500);
  EXPECT_FALSE(crc_in(evidence).growth);
  EXPECT_THAT(evidence.notes, Contains(HasSubstr("counts of eth0 fall")));
}

TEST(Misreads, AnUntimedSnapshotWithMoreLossesCounts) {
  const Evidence evidence = read_files({{"eth0-2026-03-02T0900.txt", crc_line(0)},
                                        {"eth0-2026-03-02T1000.txt", crc_line(0)},
                                        {"eth0-now.txt", crc_line(500)}});
  EXPECT_EQ(crc_in(evidence).total, 500);
  EXPECT_THAT(evidence.notes, Contains(HasSubstr("eth0-now.txt: its 'rx_crc_errors' shows more")));
}

TEST(Misreads, FilesOfTwoMachinesStayApartThoughNothingClashes) {
  const std::string bits = "port,corrected_bits\neth0,9\n", crc = "port,crc\neth0,1\n";
  EXPECT_THAT(names_in(read_files({{"gpu1.csv", bits}, {"gpu2.csv", crc}})),
              ElementsAre("gpu1:eth0", "gpu2:eth0"));
  const Evidence guessed = read_files({{"gpu1.csv", bits}, {"counters.csv", crc}});
  EXPECT_THAT(names_in(guessed), ElementsAre("eth0"));
  EXPECT_THAT(guessed.notes, Contains(HasSubstr("taken to be of one machine")));
}

TEST(Misreads, LanesAreAddedUnlessEachRepeatsThePortsCount) {
  const Evidence evidence =
      read_text("time,lane,crc,rx_bytes,bin2\n0,0,0,5,0\n0,1,0,5,0\n10,0,50,8,1\n10,1,1,8,2\n");
  EXPECT_EQ(gain_of(crc_in(evidence)), gain(51, 10));
  EXPECT_EQ(gain_of(evidence.ports[0][Counter::rx_bytes]), gain(3, 10));
  EXPECT_EQ(gain_of(evidence.ports[0].histogram.at(0).codewords), gain(3, 10));
}

TEST(Misreads, AFallInOneLaneIsNoResetOfTheirSum) {
  const Evidence evidence = read_text(
      "time,corrected_bits_lane_0,corrected_bits_lane_1\n0,900,5000\n10,2,5001\n20,3,0\n30,4,"
      "5002\n");
  EXPECT_EQ(gain_of(evidence.ports.at(0)[Counter::corrected_bits]), gain(6, 30));
  EXPECT_EQ(evidence.ports[0][Counter::corrected_bits].total, 5006);
}

TEST(Misreads, RowsOfOneTimeDoNotOverwriteEachOther) {
  EXPECT_THAT(why_unread("time,port,direction,crc\n0,p,rx,0\n10,p,rx,50\n0,p,tx,0\n10,p,tx,0\n"),
              HasSubstr("'crc' of p is both 50 and 0 at the time 10"));
  EXPECT_EQ(crc_in(read_text("time,crc\n0,1\n0,1\n")).total, 1);
  EXPECT_THAT(names_in(read_text("time,node_id,port_name,crc\n0,a,p,1\n0,a,q,2\n0,b,p,3\n")),
              ElementsAre("a:p", "a:q", "b:p"));
}

TEST(Misreads, WhatIsCountedAfterAResetIsKept) {
  const Evidence evidence = read_text("time,port,crc\n0,p,500\n1,p,500\n2,p,120\n3,p,120\n");
  EXPECT_EQ(gain_of(crc_in(evidence)), gain(120, 3));
  EXPECT_THAT(evidence.notes, Contains(HasSubstr("counters of p were reset")));
  for (const auto& [rows, increase] :
       std::vector<std::pair<std::string, double>>{{"0,0\n1,40\n2,0\n3,55\n4,0\n5,70\n6,0\n", 165},
                                                   {"0,900\n1,900\n2,0\n3,0\n4,901\n", 1},
                                                   {"0,90000\n1,90000\n2,89999\n3,89999\n", 0}}) {
    EXPECT_EQ(gain_of(crc_in(read_text("time,crc\n" + rows))).first, increase) << rows;
  }
}

TEST(Misreads, FallsOfTheLinksStateAreLinkDowns) {
  const Evidence evidence = read_text("time,crc,link_up\n0,0,1\n1,0,0\n2,0,1\n3,0,0\n4,0,1\n");
  EXPECT_EQ(gain_of(evidence.ports.at(0)[Counter::link_downs]), gain(2, 4));
}

TEST(Misreads, ErrorsUnderAnUnknownNameLeaveTheFileReadInPart) {
  EXPECT_THAT(why_unread("time,crc,rx_errors\n0,0,0\n1,0,7\n"),
              HasSubstr("'rx_errors' has the value '7'"));
  EXPECT_THAT(why_unread("counter,value\ncrc,0\nphy_errs,7\n"),
              HasSubstr("'phy_errs' has the value '7'"));
  EXPECT_EQ(why_unread("time,crc,rx_errors\n0,0,0\n"), "it was read");
  const Evidence evidence = read_text("time,fec_uncorrected_blocks,corrected_errors\n0,3,4\n");
  EXPECT_EQ(evidence.ports.at(0)[Counter::uncorrectable_codewords].total, 3);
  EXPECT_EQ(evidence.ports[0][Counter::corrected_codewords].total, 4);
}

TEST(Misreads, ADarkLaneSurvivesTheGuardAgainstFormulas) {
  const Evidence evidence = read_text("time,rx_power_dbm,serial\n0,'-inf,'=A\n");
  EXPECT_EQ(evidence.ports.at(0).module.lanes.at(0).rx_power_dbm.last(), -INFINITY);
  EXPECT_EQ(evidence.ports[0].module.serial, "=A");
}

TEST(Misreads, DatesInDigitsAloneAreNoSeconds) {
  for (const char* text :
       {"time,crc\n20260301,0\n20260302,1\n", "time,crc\n202603010900,0\n202603020900,1\n",
        "date,crc\n20260228090000,0\n20260301090000,1\n", "day,crc\n1,0\n2,1\n",
        "time_s,crc\n20260301,0\n20346701,1\n"}) {
    EXPECT_EQ(gain_of(crc_in(read_text(text))), gain(1, 86400)) << text;
  }
  EXPECT_THAT(why_unread("date,crc\n46083,1\n"), HasSubstr("a spreadsheet's days"));
}

TEST(Misreads, StepsLengthsAreToldFromTheirEnds) {
  for (const char* text :
       {"step,elapsed\n1,2.5\n2,2.25\n3,2\n", "step,time_ms\n1,1772442000000\n2,1772442002000\n",
        "step,seconds\n1,2\n2,4.5\n3,7\n4,9\n", "step,seconds\n1,1.7\n2,1.8\n3,1.9\n4,2\n"}) {
    EXPECT_EQ(read_text(text).runs.at(0).steps.back().seconds, 2) << text;
  }
}

TEST(Misreads, ASpanThatLeavesOutEverythingIsTold) {
  NamedTexts files{{"a.csv", "time,crc\n1772442000,1\n"}};
  EXPECT_THAT(read_files(files, {.since = kMonday + 1}).unread.at(0).cause,
              HasSubstr("leaves out every reading"));
  files.emplace_back("b.csv", "time,crc\n1772442009,1\n");
  const Evidence evidence = read_files(files, {.since = kMonday + 1});
  EXPECT_TRUE(evidence.unread.empty());
  EXPECT_THAT(evidence.notes, Contains(HasSubstr("leaves out every reading of")));
}

TEST(Misreads, AMapMayHaveARowForEachCableOrEachEnd) {
  for (const char* map : {"cable,host_a,port_a,rank_a,host_b,port_b,rank_b\nC,a,p,1,b,p,2\n",
                          "cable,host1,port1,rank1,host2,port2,rank2\nC,a,p,1,b,p,2\n",
                          "host,port,rank,cable\na,p,1,C\nb,p,2,C\n"}) {
    const Evidence evidence = read_files({{"c.csv", "port,crc\na:p,0\nb:p,0\n"}, {"m.csv", map}});
    EXPECT_EQ(evidence.ports.at(0).peer + " " + evidence.ports.at(1).peer, "b:p a:p") << map;
    EXPECT_THAT(evidence.ports[0].ranks, ElementsAre(1));
    EXPECT_THAT(evidence.ports[1].ranks, ElementsAre(2));
  }
}

TEST(Misreads, ATableThatIsRefusedIsToldWhichColumnsItNeeds) {
  EXPECT_THAT(why_unread("time,eth0_crc_errors\n0,0\n"), HasSubstr("time, port and crc_errors"));
  const test::Scratch scratch;
  EXPECT_THAT([&] { read({}, {.map = scratch.write("m.csv", "cable,a,b\nC,p,q\n")}); },
              ::testing::ThrowsMessage<InputError>(HasSubstr("host, port, rank")));
}

}  // namespace
}  // namespace ringfault::readers
