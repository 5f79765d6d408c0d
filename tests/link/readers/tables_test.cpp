#include "files.hpp"
#include "ringfault/core/error.hpp"

namespace ringfault::readers {
namespace {

TEST(Tables, ReadAlikeHoweverTheyWereSaved) {
  for (const char* text : {
           "time,port,crc_errors,temperature_c\n1772442000,a:eth0,1000,40\n1772442010,a:eth0,1250,"
           "40.5\n",
           "\xEF\xBB\xBFPorts, Monday\r\n\r\nTime;Host;Port;CRC errors;Temperature "
           "(C)\r\n02.03.2026 09:00:00;a;eth0;1.000;40\r\n;;;;\r\n02.03.2026 "
           "09:00:10;a;eth0;1.250;40,5\r\n",
           "\"date\",\"time\",\"port\",\"crc\",\"temp\"\n\"2026-03-02\",\"09:00:10\",\"a:eth0\","
           "\"1,250\",\"40.5 C\"\n\"2026-03-02\",\"09:00:00\",\"a:eth0\",\"1,000\",\"40 C\"\n",
           "| time | port | crc | temp |\n|---|---|---|---|\n| 1772442000 | a:eth0 | 1e3 | 40 |\n| "
           "time | port | crc | temp |\n| 1772442010 | a:eth0 | 1250.0 | 40.5 |\n",
           "time  host  port  crc  temp\n2026-03-02 09:00:00  a  eth0  1000  40\n2026-03-02 "
           "09:00:10  a  eth0  1250  40.5\n",
           "time\tport\tcounter\tvalue\n1772442000\ta:eth0\trx_crc_errors_phy\t1000\n1772442010\ta:"
           "eth0\trx_crc_errors_phy\t1250\n1772442010\ta:eth0\ttemperature_c\t40.5\n",
       }) {
    SCOPED_TRACE(text);
    const Evidence evidence = read_text(text);
    ASSERT_THAT(names_in(evidence), ElementsAre("a:eth0"));
    EXPECT_EQ(gain_of(evidence.ports[0][Counter::crc_errors]), gain(250, 10));
    EXPECT_EQ(evidence.ports[0][Counter::crc_errors].increments().at(0).begin, kMonday);
    EXPECT_EQ(evidence.ports[0].module.temperature_c.last(), 40.5);
    EXPECT_THAT(evidence.notes, ElementsAre());
  }
}

TEST(Tables, WhatIsAmbiguousIsNotGuessed) {
  EXPECT_THAT(why_unread("time,crc\n03/02/2026 09:00,1\n"),
              HasSubstr("line 2: '03/02/2026 09:00' could have the day or the month first"));
  EXPECT_THAT(why_unread("step\tstep_ms\n1\t1,250\n"), HasSubstr("thousands or decimals"));
  EXPECT_THAT(why_unread("time,crc\n46083.375,1\n"), HasSubstr("a spreadsheet's days"));
  EXPECT_THAT(why_unread("time,crc\n09:00,1\n"), HasSubstr("is no time with a date"));
}

TEST(Tables, ABadCellOrRowIsToldAndTheRestIsUsed) {
  const Evidence evidence = read_files(
      {{"in.txt", "time_s,port,crc,colour\n0,p,1,red\n5,p,many,red\n7,p,2,3,red\n10,p,4,red\n"}});
  EXPECT_EQ(gain_of(evidence.ports.at(0)[Counter::crc_errors]), gain(3, 10));
  EXPECT_THAT(evidence.unread.at(0).cause,
              HasSubstr("line 3: 'many' in the column crc is no whole count (and 1 more)"));
  EXPECT_THAT(evidence.notes, ElementsAre(HasSubstr("the columns colour")));
}

TEST(Tables, LanesAndBinsMayBeRowsOrColumns) {
  const Evidence evidence = read_text(
      "port,channel,rx_power_mw\np,1,1\np,2,0.1\n\nport,corrected_bits_lane_1,bin2\np,7,3\n\nport,"
      "bin,count\np,5,1\n");
  const Port& port = evidence.ports.at(0);
  EXPECT_EQ(port.module.lanes.at(1).rx_power_dbm.last(), -10);
  EXPECT_EQ(port.lanes.at(1).corrected_bits.total, 7);
  EXPECT_EQ(port.histogram.at(0).codewords.total, 3);
  EXPECT_EQ(port.histogram.at(1).first, 5);
}

TEST(Tables, CountersByStepGoOnTheClockOfTheSteps) {
  const Evidence evidence =
      read_text("step,seconds,port,crc\n1,2,p,0\n1,2,q,0\n2,3,p,6\n2,3,q,0\n");
  EXPECT_EQ(gain_of(evidence.ports.at(0)[Counter::crc_errors]), gain(6, 3));
  EXPECT_EQ(evidence.runs.at(0).steps.at(1).end_time, 5);
}

TEST(CableMap, JoinsNamesEndsAndRanks) {
  const Evidence evidence = read_files(
      {{"gpu1.txt", "$ ethtool -S ens3\nrx_crc_errors: 2\nlink mlx5_0/1 out_of_sequence 7\n"},
       {"c.csv", "host,port,fec_uncorr\nLEAF1.dc,Ethernet8,0\nleaf2,Ethernet0,0\n"},
       {"s.csv", "step,seconds\n1,2\n"},
       {"cables.csv",
        "switch,switch_port,host,port,alias,ranks,cable\nleaf1,Ethernet8,gpu1,ens3,mlx5_0,8-9,C-"
        "17\n"}});
  ASSERT_THAT(names_in(evidence), ElementsAre("gpu1:ens3", "leaf1:Ethernet8", "leaf2:Ethernet0"));
  const Port& port = evidence.ports[0];
  EXPECT_EQ(port[Counter::out_of_sequence].total, 7);
  EXPECT_EQ(std::pair(port.peer, port.cable),
            std::pair(evidence.ports[1].name, std::string("C-17")));
  EXPECT_EQ(evidence.ports[1].peer, "gpu1:ens3");
  EXPECT_THAT(port.ranks, ElementsAre(8, 9));
  EXPECT_EQ(evidence.runs.at(0).placements.size(), 2U);
  EXPECT_THAT(evidence.notes, Contains("the map does not have leaf2:Ethernet0"));
}

TEST(CableMap, ABadOneIsAnError) {
  const test::Scratch scratch;
  EXPECT_THROW(read({}, {.map = scratch.write("m.csv", "host,rank\na,9-2\n")}), InputError);
  EXPECT_THROW(read({}, {.map = scratch.write("s.csv", "step,seconds\n1,2\n")}), InputError);
}

}  // namespace
}  // namespace ringfault::readers
