#include "files.hpp"

namespace ringfault::readers {
namespace {

const Port& port_in(const Evidence& evidence, const std::string& name) {
  const Port* port = evidence.port(name);
  if (port == nullptr)
    throw std::out_of_range(name + " is not among " + ::testing::PrintToString(names_in(evidence)));
  return *port;
}

std::string warnings_of(const Port& port) {
  std::string text;
  for (const auto& [key, sentence] : port.warnings) text += key.first + ": " + sentence + "\n";
  return text;
}

constexpr const char* kLinkInfo = R"(CA: gpu7 mlx5_0:
      0x00000000000000b1      3    1[  ] ==( 2X        53.125 Gbps Active/  LinkUp)==>       7    5[  ] "MF0;leaf1:MQM8700/U1" (Could be 4X )
Switch: 0x00000000000000a1 MF0;leaf1:MQM8700/U1:
           7    5[  ] ==( 2X        53.125 Gbps Active/  LinkUp)==>       3    1[  ] "gpu7 mlx5_0" (Could be 4X )
           7    6[  ] ==( 4X      25.78125 Gbps Active/  LinkUp)==>       8    1[  ] "Quantum Mellanox Technologies" ( Could be 53.125 Gbps)
           7    7[  ] ==(                Down/ Polling)==>             [  ] "" ( )
Switch: 0x00000000000000a2 Quantum Mellanox Technologies:
           8    1[  ] ==( 4X      25.78125 Gbps Active/  LinkUp)==>       7    6[  ] "MF0;leaf1:MQM8700/U1" ( Could be 53.125 Gbps)
)";

TEST(InfiniBand, PerfqueryCountsDataInWordsAndRisesBetweenRuns) {
  const auto run = [](const std::string& time, const std::string& errors) {
    return time + "\n# Port counters: Lid 7 port 5 (CapMask: 0x1000)\nPortSelect:......5\n" +
           "SymbolErrorCounter:....65535\nPortRcvErrors:....." + errors + "\nPortRcvData:....10\n";
  };
  const Evidence evidence =
      read_text(run("2026-03-02 09:00:00", "2") + run("2026-03-02 09:01:00", "9"));
  const Port& port = port_in(evidence, "lid7:5");
  EXPECT_EQ(gain_of(port[Counter::crc_errors]), gain(7, 60));
  EXPECT_TRUE(port[Counter::symbol_errors].saturated);
  EXPECT_EQ(port[Counter::rx_bytes].total, 40);
  EXPECT_EQ(warnings_of(port), "");
  EXPECT_THAT(why_unread("PortSelect:....1\nPortRcvErrors:....3\nNewErrors:....many\n"),
              HasSubstr("line 3"));
}

TEST(InfiniBand, IblinkinfoGivesTheMapAndTheLinksThatTrainedDown) {
  const Evidence evidence = read_text(kLinkInfo);
  EXPECT_THAT(names_in(evidence), ElementsAre("gpu7:mlx5_0", "leaf1:5", "leaf1:6", "lid8:1"));
  const Port& narrow = port_in(evidence, "gpu7:mlx5_0");
  EXPECT_EQ(narrow.peer, "leaf1:5");
  EXPECT_EQ(narrow.bits_per_second, 100e9);
  EXPECT_EQ(warnings_of(narrow),
            "width: the link runs at 2X 53.125 Gbps, and both ends can do 4X\n");
  EXPECT_EQ(warnings_of(port_in(evidence, "lid8:1")),
            "speed: the link runs at 4X 25.78125 Gbps, and both ends can do 53.125 Gbps\n");
}

TEST(InfiniBand, ALinkThatIsUpInOneFileAndDownInALaterOneWentDown) {
  const std::string down = R"(Switch: 0x00000000000000a1 MF0;leaf1:MQM8700/U1:
           7    5[  ] ==(                Down/ Polling)==>             [  ] "" ( )
           7    7[  ] ==(                Down/ Polling)==>             [  ] "" ( )
)";
  for (const NamedTexts& files :
       {NamedTexts{{"2026-03-02T1000.txt", down}, {"2026-03-02T0900.txt", kLinkInfo}},
        NamedTexts{{"after.txt", down}, {"before.txt", kLinkInfo}},
        NamedTexts{{"a.txt", kLinkInfo},
                   {"b.txt", "SW     7  5 0x00000000000000a1 4x SDR    'leaf1'\n"}}}) {
    const Evidence evidence = read_files(files);
    const Port& port = port_in(evidence, "leaf1:5");
    EXPECT_EQ(port.up, false);
    EXPECT_EQ(gain_of(port[Counter::link_downs]).first, 1);
    EXPECT_EQ(port.peer, "gpu7:mlx5_0");
    EXPECT_EQ(evidence.port("leaf1:7"), nullptr);
  }
  const Evidence came_up = read_files({{"a.txt", down}, {"b.txt", kLinkInfo}});
  EXPECT_EQ(port_in(came_up, "leaf1:5").up, true);
  EXPECT_THAT(came_up.notes, Contains(HasSubstr("leaf1:5 is down in one reading")));
  const Evidence never_up = read_files(
      {{"a.txt", down},
       {"b.txt", "Errors for 0xa1 \"leaf1\"\n   GUID 0xa1 port 7: [PortXmitWait == 6]\n"}});
  EXPECT_THAT(names_in(never_up), ElementsAre("leaf1:7"));
  EXPECT_EQ(never_up.ports.at(0).up, std::nullopt);
}

TEST(InfiniBand, TheMapJoinsLidsGuidsAndNames) {
  const Evidence evidence = read_files(
      {{"a.txt", "# Port counters: Lid 3 port 1\nPortRcvErrors:....4\n"},
       {"b.txt",
        "Errors for 0xa2 \"Quantum Mellanox Technologies\"\n   GUID 0xa2 port 1: "
        "[SymbolErrorCounter == 6]\n"},
       {"c.txt", "-E- lid=0x0007 dev=54000 leaf1/U1/P5\n  link_down_counter : 2 (threshold=0)\n"},
       {"d.txt", kLinkInfo}});
  EXPECT_EQ(evidence.ports.size(), 4);
  EXPECT_EQ(port_in(evidence, "gpu7:mlx5_0")[Counter::crc_errors].total, 4);
  EXPECT_EQ(port_in(evidence, "lid8:1")[Counter::symbol_errors].total, 6);
  EXPECT_EQ(port_in(evidence, "leaf1:5")[Counter::link_downs].total, 2);
}

TEST(InfiniBand, NodesWithOneDescriptionStayApart) {
  const Evidence evidence = read_text(R"(Errors for 0xa1 "spine"
   GUID 0xa1 port ALL: [PortRcvErrors == 1]
   GUID 0xa1 port 3: [PortRcvErrors == 1]
Errors for 0xa2 "spine"
   GUID 0xa2 port 3: [PortRcvErrors == 8] [PortXmitData == 9 (36.000B)]
)");
  EXPECT_THAT(names_in(evidence), ElementsAre("spine:3", "0xa2:3"));
  EXPECT_EQ(evidence.ports[1][Counter::tx_bytes].total, 36);
  EXPECT_THAT(
      why_unread("   GUID 0xa1 port 3: [PortRcvErrors == 1]\n##          2 PMA query failures\n"),
      HasSubstr("did not answer"));
}

TEST(InfiniBand, IbnetdiscoverGivesTheMapInBothOfItsForms) {
  for (const char* text :
       {"vendid=0x2c9\nswitchguid=0xa1(a1)\n"
        "Switch\t40 \"S-00000000000000a1\"\t\t# \"leaf1\" enhanced port 0 lid 7 lmc 0\n"
        "[5]\t\"H-00000000000000b1\"[1](b1) \t\t# \"gpu7 mlx5_0\" lid 3 1xEDR\n\n"
        "Ca\t1 \"H-00000000000000b1\"\t\t# \"gpu7 mlx5_0\"\n"
        "[1](b1) \t\"S-00000000000000a1\"[5]\t\t# lid 3 lmc 0 \"leaf1\" lid 7 1xEDR\n",
        "SW     7  5 0x00000000000000a1 1x EDR - CA     3  1 0x00000000000000b1 ( 'leaf1' - 'gpu7 "
        "mlx5_0' )\n"
        "CA     3  1 0x00000000000000b1 1x EDR - SW     7  5 0x00000000000000a1 ( 'gpu7 mlx5_0' - "
        "'leaf1' )\n"}) {
    const Evidence evidence = read_text(text);
    EXPECT_THAT(names_in(evidence), ElementsAre("leaf1:5", "gpu7:mlx5_0"));
    EXPECT_EQ(evidence.ports.at(1).peer, "leaf1:5");
    EXPECT_EQ(evidence.ports.at(1).bits_per_second, 25e9);
    EXPECT_THAT(warnings_of(evidence.ports.at(1)), HasSubstr("one lane"));
  }
}

TEST(InfiniBand, IbdiagnetGivesCountersAndFindings) {
  const std::string log = R"(-I- Discovering ... 3 nodes (1 Switches & 2 CA-s) discovered.
---------------------------------------------
Port Counters
-E- Ports counters value Check finished with errors
-E- lid=0x0003 dev=4123 gpu7/mlx5_0/P1
        Performance Monitor counter     : Value
        symbol_error_counter            : 0x1f (threshold=0)
---------------------------------------------
Speed / Width checks
-E- Link: gpu8/mlx5_0/P1<-->leaf1/U1/P6 - Unexpected actual link speed 14
-I- Stage                     Warnings   Errors
Total Nodes             : 3
)";
  const Evidence evidence = read_text(log);
  EXPECT_THAT(names_in(evidence), ElementsAre("gpu7:mlx5_0", "gpu8:mlx5_0"));
  EXPECT_EQ(evidence.ports.at(0)[Counter::symbol_errors].total, 31);
  EXPECT_THAT(warnings_of(evidence.ports.at(1)), HasSubstr("speed: ibdiagnet says"));
  EXPECT_THAT(why_unread(log + "-E- No master subnet manager\n"), HasSubstr("line 13"));
  const Evidence dump = read_text(
      "Port=1 Lid=0x0003 GUID=0x00b1 Device=4123 Port "
      "Name=gpu7/U1/P1\n-----\nport_rcv_errors=0x00000010\n");
  EXPECT_EQ(port_in(dump, "gpu7:U1/P1")[Counter::crc_errors].total, 16);
}

TEST(InfiniBand, IbstatAndIbstatusKeepTheHostsOfPdshApart) {
  const Evidence evidence = read_text(
      "a1: CA 'mlx5_0'\na2: CA 'mlx5_1'\na1: \tCA type: MT4123\na1: \tPort 1:\na2: \tPort 1:\n"
      "a2: \t\tState: Down\na1: \t\tState: Active\na1: \t\tPhysical state: LinkUp\n"
      "a1: \t\tRate: 200\na1: \t\tBase lid: 3\n");
  EXPECT_EQ(port_in(evidence, "a1:mlx5_0").bits_per_second, 200e9);
  EXPECT_EQ(port_in(evidence, "a1:mlx5_0").up, true);
  EXPECT_EQ(port_in(evidence, "a2:mlx5_1").up, false);
  const std::string status =
      "Infiniband device 'mlx5_0' port 1 status:\n\tstate:\t 4: ACTIVE\n\trate:\t 25 Gb/sec (1X "
      "EDR)\n\tlink_layer:\t ";
  EXPECT_THAT(warnings_of(read_text(status + "InfiniBand\n").ports.at(0)), HasSubstr("one lane"));
  EXPECT_EQ(warnings_of(read_text(status + "Ethernet\n").ports.at(0)), "");
}

TEST(NvLink, EachGpuAndLinkIsAPort) {
  const Evidence evidence = read_text(R"(GPU 0: NVIDIA A100 (UUID: GPU-1)
	 Link 1: Replay Errors: 4
	 Link 1: Recovery Errors: 2
	 Link 1: CRC Errors: 0
GPU 1: NVIDIA B200 (UUID: GPU-2)
	 Link 1: Tx packets: 99
	 Link 1: Effective Errors: 3
	 Link 1: Effective BER: 15e-255
	 Link 1: FEC Errors - 2: 70
)");
  EXPECT_THAT(names_in(evidence), ElementsAre("GPU0/nvlink1", "GPU1/nvlink1"));
  EXPECT_EQ(evidence.ports[0][Counter::replays].total, 4);
  EXPECT_EQ(evidence.ports[0][Counter::link_recoveries].total, 2);
  EXPECT_EQ(evidence.ports[1][Counter::uncorrectable_codewords].total, 3);
  EXPECT_EQ(evidence.ports[1].histogram.at(0).first, 2);
}

TEST(Switches, AristasCommandsMeetInOnePort) {
  const Evidence evidence = read_text(R"(leaf1#show interfaces counters errors
Port               FCS    Align   Symbol       Rx    Runts   Giants       Tx
Et5/1                4        0        3        9        2        0        0
Po1                  4        0        3        9        2        0        0
leaf1#show interfaces ethernet 5/1 transceiver
Port      (Celsius)  (Volts)   (mA)      (dBm)     (dBm)     Last Update
Et5/1     40.50      3.30      50.00    1.00      -0.50     0:00:04 ago
Et5/2     40.50      3.30      50.00    N/A       -9.00     0:00:04 ago
leaf1#show interfaces phy detail
Ethernet5/1
                              Current State     Changes            Last Change
  Oper speed                  100Gbps
  FEC corrected codewords     70                      2            0:00:05 ago
  FEC uncorrected codewords   6                       1            0:00:05 ago
BCM1 system
  FEC uncorrected codewords   0                       0                  never
leaf1#
)");
  ASSERT_THAT(names_in(evidence), ElementsAre("leaf1:Et5/1"));
  const Port& port = evidence.ports[0];
  EXPECT_THAT((std::array{port[Counter::crc_errors].total, port[Counter::symbol_errors].total,
                          port[Counter::corrected_codewords].total,
                          port[Counter::uncorrectable_codewords].total, port.bits_per_second,
                          port.module.lanes.at(1).rx_power_dbm.last()}),
              ElementsAre(4, 3, 70, 6, 100e9, -9));
  EXPECT_THAT(why_unread("Port FCS Align Symbol Rx\nEt1 0 0 0 0\nEt2 5 0\n"), HasSubstr("line 3"));
}

TEST(Switches, ThresholdsHaveEachVendorsOrder) {
  for (const char* text :
       {"     High Alarm  High Warn   Low Alarm   Low Warn\n"
        "           Rx Power      Threshold   Threshold   Threshold   Threshold\n"
        "Port       (dBm)         (dBm)       (dBm)       (dBm)       (dBm)\n"
        "Et6/1      -9.50 -       4.00        3.00        -11.00      -9.00\n",
        "Ethernet1/1\n    transceiver is present\n    type is QSFP-100G-SR4\nLane Number:1 Network "
        "Lane\n"
        "  Rx Power   -9.50 dBm -   4.00 dBm  -11.00 dBm   3.00 dBm   -9.00 dBm\n",
        "cable-type : Optical module\nchannel:\n  channel-1:\n    rx-power:\n"
        "      power : 0.1122 mW / -9.50 dBm\n      high-alarm-thresh: 4.00 dBm\n"
        "      low-alarm-thresh : -11.00 dBm\n      low-warning-threshold : -9.00 dBm\n"}) {
    const Module module = read_text(text).ports.at(0).module;
    const Limits& limits = module.rx_power_limits;
    EXPECT_THAT((std::array{module.lanes.at(0).rx_power_dbm.last(), limits.high_alarm,
                            limits.low_alarm, limits.low_warning}),
                ElementsAre(-9.5, 4, -11, -9))
        << text;
  }
}

TEST(Switches, EachFamilyGivesItsCrcErrors) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"Ethernet3",
       "Ethernet3 is up, line protocol is up (connected)\n  Description: 9 CRC errors\n     7 "
       "input errors, 7 CRC, 0 alignment\nVlan3 is up, line protocol is up (connected)\n     9 "
       "input errors, 9 CRC\n"},
      {"Ethernet1/3",
       "Ethernet1/3 is up\nadmin state is up\n    0 runts  0 giants  7 CRC  0 no buffer\n"},
      {"Eth1/3", "Port  Align-Err  FCS-Err  Xmit-Err\n------\nEth1/3  0  7  --\n"},
      {"et-0/0/1:2",
       "Physical interface: et-0/0/1:2, Enabled, Physical link is Up\n  Active alarms  : None\n    "
       "Bit errors        0\n    CRC/Align errors        7       0\n  Logical interface "
       "et-0/0/1:2.0 (Index 3)\n    CRC/Align errors        9       0\n"},
      {"et-0/0/1",
       "<physical-interface>\n  <name>et-0/0/1</name>\n  "
       "<input-crc-errors>7</input-crc-errors>\n</physical-interface>\n"},
      {"sw:swp1",
       "cumulus@sw$ nv show interface swp1 counters errors\nCounter     Receive  Transmit\n------- "
       " ---  ---\nFCS Errors  7        n/a\n"},
      {"sw:swp1",
       "cumulus@sw$ ethtool -S swp1\nNIC statistics:\n  HwIfInUcastPkts: 50\n  "
       "HwIfInDot3FrameErrors: 7\n"}};
  for (const auto& [name, text] : cases) {
    const Evidence evidence = read_text(text);
    ASSERT_THAT(names_in(evidence), ElementsAre(name)) << text;
    EXPECT_EQ(evidence.ports[0][Counter::crc_errors].total, 7) << text;
    EXPECT_EQ(warnings_of(evidence.ports[0]), "") << text;
  }
}

TEST(Switches, DiscardsKeepTheirDirectionAndAreNotTheHosts) {
  for (const char* text :
       {"Ethernet3 is up, line protocol is up (connected)\n     0 input errors, 0 CRC, 0 "
        "alignment, "
        "0 symbol, 70 input discards\n     0 late collision, 0 deferred, 9 output discards\n",
        "Port       InDiscards    OutDiscards\n--------- ----------- -----------\nEt3  70  9\n"
        "--------- ----------- -----------\nTotals  70  9\n",
        "Ethernet1/3 is up\n    0 input with dribble  70 input discard\n"
        "    0 lost carrier  0 no carrier  0 babble  9 output discard\n",
        "Ethernet1/3 is up\n    0 input with dribble 70 input discard(includes ACL drops)\n"
        "    0 babble  9 output discard\n",
        "Port  Align-Err  FCS-Err  OutDiscards\nEth1/3  0  0  9\nPort  InDiscards\nEth1/3  70\n",
        "Physical interface: et-0/0/1, Enabled, Physical link is Up\n  Input errors:\n"
        "    Errors: 0, Drops: 70, Framing errors: 0, Runts: 0, Policed discards: 500\n"
        "  Output errors:\n    Carrier transitions: 1, Errors: 0, Drops: 9, Collisions: 0\n",
        "<physical-interface>\n  <name>et-0/0/1</name>\n  <input-drops>70</input-drops>\n"
        "  <input-discards>500</input-discards>\n  "
        "<output-drops>9</output-drops>\n</physical-interface>\n",
        "cumulus@sw$ nv show interface swp1 counters drops\nCounter   Receive  Transmit\n"
        "ACL Drops   5   n/a\nBuffer Drops   70   n/a\nNon-Queue Drops   n/a   4\n"
        "Queue Drops   n/a   9\nTotal Drops   75   13\n",
        "IFACE  STATE  RX_OK  RX_DRP  TX_DRP\nEthernet0  U  1,000  70  9\n"}) {
    SCOPED_TRACE(text);
    const Evidence evidence = read_text(text);
    ASSERT_EQ(evidence.ports.size(), 1);
    const Port& port = evidence.ports[0];
    EXPECT_EQ(port[Counter::ingress_discards].total, 70);
    EXPECT_EQ(port[Counter::tx_discards].total, 9);
    EXPECT_FALSE(port[Counter::rx_discards].known());
    EXPECT_EQ(warnings_of(port), "");
  }
}

TEST(Switches, AnUnknownCountOfErrorsIsKeptAndProseIsNoPort) {
  EXPECT_THAT(warnings_of(read_text("Ethernet1/3 is up\n    0 CRC  5 parity errors\n").ports.at(0)),
              HasSubstr("parity errors has reached 5"));
  EXPECT_THAT(names_in(read_text("gpu7 is down\neth0 is up\niter 3: loss 2.5, time 125.00ms\n")),
              ElementsAre());
}

TEST(Switches, ACounterKeepsTheQuirkOfItsName) {
  const Port nexus = read_text("Port  Stomped-CRC\nEth1/3  12\n").ports.at(0);
  EXPECT_EQ(nexus[Counter::stomped_frames].quirk, Quirk::repeats_crc_errors);
  const Port host = read_text("/sys/class/net/eth0/carrier_down_count:1\n").ports.at(0);
  EXPECT_EQ(host[Counter::link_downs].quirk, Quirk::counts_boot);
}

TEST(Nics, DropsOfSingleQueuesAddUp) {
  const Port port = read_text(
                        "NIC statistics:\n  rx_crc_errors: 0\n  rxq0: rx_drops_no_frags: 5\n  "
                        "rxq1: rx_drops_no_frags: 7\n")
                        .ports.at(0);
  EXPECT_EQ(port[Counter::out_of_buffer].total, 12);
}

TEST(Nics, EnaIsAPortWithoutCountersOfItsLine) {
  const Port port =
      read_text("NIC statistics:\n  tx_timeout: 0\n  interface_up: 1\n  queue_0_tx_cnt: 9\n")
          .ports.at(0);
  EXPECT_FALSE(port[Counter::crc_errors].known());
  EXPECT_EQ(warnings_of(port), "");
}

}  // namespace
}  // namespace ringfault::readers
