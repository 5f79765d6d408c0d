#include "files.hpp"
#include "support/program.hpp"

namespace ringfault::readers {
namespace {

TEST(PortFiles, PromptsDatesAndColoursPlaceEachOutput) {
  const Evidence evidence = read_text(
      "\x1B[01;32mops@gpu7\x1B[00m:~$ date; sudo ethtool -S ens3 | grep crc\r\n"
      "Mon Mar  2 09:00:00 UTC 2026\r\n     rx_\x1B[31m\x1B[Kcrc\x1B[m\x1B[K_errors_phy: 10\r\n"
      "[root@gpu8 ~]# ethtool -S ens3\nNIC statistics:\n  rx_crc_errors_phy: 99\n  [0]: "
      "rx_discards: 1\n  [1]: rx_discards: 2\n"
      "ops@gpu7:~$ date; ethtool -S ens3\nMon Mar  2 09:01:00 UTC 2026\n  rx_crc_errors_phy: 16\n");
  ASSERT_THAT(names_in(evidence), ElementsAre("gpu7:ens3", "gpu8:ens3"));
  EXPECT_EQ(gain_of(evidence.ports[0][Counter::crc_errors]), gain(6, 60));
  EXPECT_EQ(evidence.ports[1][Counter::crc_errors].total, 99);
  EXPECT_FALSE(evidence.ports[1][Counter::rx_discards].known());
}

TEST(PortFiles, APasteFromAWebPageIsReadAndALoginIsNoTime) {
  const Evidence evidence = read_text(
      "Last login: Mon Mar  2 09:00:00 2026\n$ ethtool -S eth0\nrx_crc_errors:\u00A01\n$ ethtool "
      "-S eth0\nrx_crc_errors: 4\n");
  EXPECT_EQ(gain_of(evidence.ports.at(0)[Counter::crc_errors]), gain(3, -1));
}

TEST(PortFiles, PdshAndGrepSayWhoseLineItIs) {
  const Evidence evidence = read_text(
      "n1: /sys/class/infiniband/mlx5_0/ports/1/counters/port_rcv_data:5\n"
      "n2: link mlx5_1/1 out_of_sequence 4 packet_seq_err 2\n"
      "n1: /sys/class/infiniband/mlx5_0/ports/1/rate:400 Gb/sec (4X NDR)\n"
      "dumps/n3-eth2.txt:     rx_missed_errors: 8\n"
      "n4: [{\"ifname\":\"mlx5_2\",\"port\":2,\"out_of_buffer\":3}]\n");
  ASSERT_THAT(names_in(evidence), ElementsAre("n1:mlx5_0", "n2:mlx5_1", "n3:eth2", "n4:mlx5_2/2"));
  EXPECT_EQ(evidence.ports[0][Counter::rx_bytes].total, 20);
  EXPECT_EQ(evidence.ports[0].bits_per_second, 400e9);
  EXPECT_EQ(evidence.ports[1][Counter::packet_seq_err].total, 2);
  EXPECT_EQ(evidence.ports[2][Counter::rx_missed].total, 8);
  EXPECT_EQ(evidence.ports[3][Counter::out_of_buffer].total, 3);
}

TEST(PortFiles, CatAndHeadShowOneCounterAtATime) {
  const Evidence evidence = read_text(
      "$ cat /sys/class/infiniband/mlx5_4/ports/1/counters/symbol_error\n12\n"
      "==> /sys/class/net/eth1/statistics/rx_crc_errors <==\n3\n");
  ASSERT_THAT(names_in(evidence), ElementsAre("mlx5_4", "eth1"));
  EXPECT_EQ(evidence.ports[0][Counter::symbol_errors].total, 12);
  EXPECT_EQ(evidence.ports[1][Counter::crc_errors].total, 3);
}

TEST(PortFiles, FileNamesJoinSnapshotsAndKeepMachinesApart) {
  const Evidence evidence = read_files({{"a-eth0-2026-03-02T0910.txt", "rx_crc_errors: 9\n"},
                                        {"a-eth0-2026-03-02T0900.txt", "rx_crc_errors: 4\n"},
                                        {"leaf1.txt", "IFACE STATE FEC_UNCORR\nEthernet0 U 1\n"},
                                        {"leaf2.txt", "IFACE STATE FEC_UNCORR\nEthernet0 U 500\n"},
                                        {"eth5-after.txt", "rx_crc_errors: 3\n"},
                                        {"eth5-before.txt", "rx_crc_errors: 1\n"}});
  ASSERT_THAT(names_in(evidence),
              ElementsAre("a:eth0", "leaf1:Ethernet0", "leaf2:Ethernet0", "eth5"));
  EXPECT_EQ(gain_of(evidence.ports[0][Counter::crc_errors]), gain(5, 600));
  EXPECT_EQ(gain_of(evidence.ports[3][Counter::crc_errors]), gain(2, -1));
}

TEST(PortFiles, EthtoolsJsonHasMilliwatts) {
  const Evidence evidence = read_text(R"(# ethtool --json -m eth0
[ { "identifier_description": "QSFP28", "module_temperature": 41.5, "laser_tx_bias_current": [ 7.5,7.25 ],
    "rx_power": {"values": [ 1.0,0.01 ], "type": "average"}, "laser_rx_power_low_alarm": [ false,true ],
    "module_temperature": {"high_alarm_threshold": 75}, "laser_rx_power": {"low_alarm_threshold": 0.1} } ]
[{"ifname": "eth0", "config": ["Auto"], "active": ["RS"], "statistics": {"corrected_blocks": {"total": 9, "lanes": [8, 1]},
  "hist": [{"bin_low": 1, "bin_high": 3, "total": 9}]}}]
[{"ifname": "eth0", "eth-mac": {"FrameCheckSequenceErrors": 2}}])");
  ASSERT_THAT(names_in(evidence), ElementsAre("eth0"));
  const Port& port = evidence.ports[0];
  EXPECT_EQ(port.module.lanes.at(1).rx_power_dbm.last(), -20);
  EXPECT_EQ(port.module.lanes.at(1).bias_ma.last(), 7.25);
  EXPECT_EQ(port.module.rx_power_limits.low_alarm, -10);
  EXPECT_EQ(port.module.temperature_c.last(), 41.5);
  EXPECT_EQ(port.module.temperature_limits.high_alarm, 75);
  EXPECT_EQ(port.module.alarms.at(0).lane, 1);
  EXPECT_EQ(port.lanes.at(1).corrected_codewords.total, 1);
  EXPECT_EQ(port.histogram.at(0).last, 3);
  EXPECT_EQ(port[Counter::crc_errors].total, 2);
}

TEST(PortFiles, ALaneWhoseHeadingWasCutAwayIsNotGuessed) {
  const Evidence evidence = read_files(
      {{"in.txt", "  uncorrectable_blocks: 0\n  Lane 0: 0\n  Lane 1: 0\n  Lane 0: 77\n"}});
  EXPECT_THAT(evidence.unread.at(0).cause, HasSubstr("line 4"));
  ASSERT_EQ(evidence.ports.size(), 1U);
  EXPECT_EQ(evidence.ports[0].lanes.at(0).uncorrectable_codewords.total, 0);
}

TEST(PortFiles, MlxlinkIsReadWholeOrCut) {
  const Evidence evidence = read_text(R"($ mlxlink -d mlx5_1 -c --show_histogram
Speed : IB-HDR
Width : 2x
Raw Physical Errors Per Lane : 100,200
Bin 1 : [1:2]   50
$ mlxlink -d mlx5_2 -c --json | grep -A5 Raw
    "Raw Physical BER" : "2E-8",
    "Raw Physical Errors Per Lane" :
    {
        "values" : [ "3", "4" ]
    },
$ mlxlink -d mlx5_3 -c --json | jq '.result.output."Physical Counters and BER Info"'
{"Raw Physical BER": "3E-9"}
)");
  ASSERT_THAT(names_in(evidence), ElementsAre("mlx5_1", "mlx5_2", "mlx5_3"));
  EXPECT_EQ(evidence.ports[2].pre_fec_ber.last(), 3e-9);
  EXPECT_EQ(evidence.ports[0].bits_per_second, 100e9);
  EXPECT_EQ(evidence.ports[0][Counter::corrected_bits].total, 300);
  EXPECT_EQ(evidence.ports[0].histogram.at(0).last, 2);
  EXPECT_EQ(evidence.ports[1].pre_fec_ber.last(), 2e-8);
  EXPECT_EQ(evidence.ports[1][Counter::corrected_bits].total, 7);
}

TEST(PortFiles, SonicIsReadAsJsonOrWithoutItsHeader) {
  const Evidence evidence = read_text(
      "admin@leaf:~$ show int counters fec-stats | grep Ethernet8\n  Ethernet8  U  1,200  3  1,250 "
      " 2.1e-09  0.00e+00\n"
      "admin@leaf:~$ portstat -j\n{\"Ethernet16\": {\"STATE\": \"D\", \"FEC_UNCORR\": \"1,001\", "
      "\"RX_BPS\": \"0.00 B/s\"}}\n");
  ASSERT_THAT(names_in(evidence), ElementsAre("leaf:Ethernet8", "leaf:Ethernet16"));
  EXPECT_EQ(evidence.ports[0][Counter::uncorrectable_codewords].total, 3);
  EXPECT_EQ(evidence.ports[0].pre_fec_ber.last(), 2.1e-9);
  EXPECT_EQ(evidence.ports[1][Counter::uncorrectable_codewords].total, 1001);
  EXPECT_EQ(evidence.ports[1].up, false);
  // The table of errors has other columns.
  EXPECT_THAT(why_unread("Ethernet8  U  0  7  0  0  0  0\n"),
              HasSubstr("keep the line with IFACE"));
}

TEST(PortFiles, ScrapesGiveRatesAndKeepHostsApart) {
  const std::string crc = "node_ethtool_received_crc_errors_phy{device=\"eth0\"} ";
  const Evidence evidence = read_text("$ curl -s http://a:9100/metrics\n" + crc +
                                      "1 1772442000000\n" + crc + "5 1772442015000\n" +
                                      "node_network_receive_bytes_total{device=\"lo\"} "
                                      "5\nnvme_temperature_celsius{device=\"nvme0\"} 50\n"
                                      "$ curl -s b:9100/metrics\n" +
                                      crc + "70\n");
  ASSERT_THAT(names_in(evidence), ElementsAre("a:eth0", "b:eth0"));
  EXPECT_EQ(gain_of(evidence.ports[0][Counter::crc_errors]), gain(4, 15));
  EXPECT_EQ(evidence.ports[1][Counter::crc_errors].total, 70);
}

TEST(PortFiles, ARangeQueryIsReadAsFarAsItGoes) {
  const std::string reply =
      R"({"status":"success","data":{"resultType":"matrix","result":[{"metric":{"__name__":"node_infiniband_symbol_error_total","device":"mlx5_0","port":"1","instance":"n1:9100"},"values":[[1772442000,"2"],[1772442030.5,"NaN"],[1772442060,"12"],[1772442090,"1)";
  const Evidence evidence = read_files({{"q.json", reply + "2\"]]},{\"metric\":{\"__na"}});
  ASSERT_THAT(names_in(evidence), ElementsAre("n1:mlx5_0"));
  EXPECT_EQ(gain_of(evidence.ports[0][Counter::symbol_errors]), gain(10, 90));
  EXPECT_THAT(evidence.unread.at(0).cause, HasSubstr("the JSON breaks off"));
  EXPECT_THAT(
      why_unread(
          R"({"data":{"resultType":"vector","result":[{"metric":{"device":"eth0"},"value":[1,"0.5"]}]}})"),
      HasSubstr("as after rate()"));
  EXPECT_THAT(why_unread(R"({"status":"error","errorType":"bad_data","error":"too many points"})"),
              HasSubstr("too many points"));
}

TEST(PortFiles, WhatCannotBeReadIsNamedAndTheRestIsUsed) {
  const Evidence evidence = read_files({{"empty", ""},
                                        {"eth0.txt", "rx_crc_errors: 1\n"},
                                        {"failed", "Cannot get module EEPROM information\n"},
                                        {"binary", std::string(9, '\0')},
                                        {"deep", std::string(100, '[')},
                                        {"config", "temperature: 0.7\nSpeed: 100\ntimeouts: 3\n"},
                                        {"fake.h5", "\x89HDF"}});
  EXPECT_THAT(names_in(evidence), ElementsAre("eth0"));
  std::vector<std::string> causes;
  causes.reserve(evidence.unread.size());
  for (const UnreadFile& file : evidence.unread) causes.push_back(file.cause);
  EXPECT_THAT(causes, ElementsAre("is empty", HasSubstr("starts with 'Cannot get module"),
                                  HasSubstr("is not text"), HasSubstr("limit of 64"),
                                  HasSubstr("known format"), HasSubstr("is not an HDF5 file")));
  EXPECT_THAT(read({"/no/such/file"}).unread.at(0).cause, HasSubstr("No such file"));
}

TEST(PortFiles, RecordingsAreLaidOneAfterTheOther) {
  const test::Scratch scratch;
  for (const char* name : {"1.h5", "2.h5"}) {
    ASSERT_EQ(test::run_program(
                  {"sim", "/dev/null", "--set=cluster.nodes=4", "--set=sim.engine=fast",
                   "--set=sim.steps=50", "--set=sim.compute_time=1s",
                   "--set=links=[{from=1,pre_fec_ber=1e-8}]", "--record=" + scratch.path(name)})
                  .status,
              0);
  }
  const Evidence evidence = read({scratch.path()});
  ASSERT_THAT(names_in(evidence),
              ElementsAre("node0:nic0", "node1:nic0", "node2:nic0", "node3:nic0"));
  const auto [bits, seconds] = gain_of(evidence.ports[2][Counter::corrected_bits]);
  // 400G with FEC's overhead.
  EXPECT_NEAR(bits / seconds, 425e9 * 1e-8, 50);
  EXPECT_NEAR(seconds, 2 * evidence.runs.at(0).steps.back().end_time.value_or(0), 1e-6);
  EXPECT_EQ(evidence.ports[2][Counter::corrected_bits].resets, 0);
  EXPECT_EQ(evidence.ports[2].bits_per_second, 400e9);
  EXPECT_THAT(evidence.ports[2].ranks, ElementsAre(2));
  EXPECT_EQ(evidence.runs.at(1).placements.at(1).sends_to, "node2:nic0");
  EXPECT_TRUE(evidence.runs[1].simulated);
}

}  // namespace
}  // namespace ringfault::readers
