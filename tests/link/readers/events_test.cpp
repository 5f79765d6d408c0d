#include "files.hpp"

namespace ringfault::readers {
namespace {

TEST(Events, AnXidNamesItsGpuHostAndTime) {
  const Evidence evidence = read_text(
      "[Mon Mar  2 09:00:00 2026] NVRM: Xid (PCI:0000:3b:00): 79, pid=7, GPU has fallen off\n"
      "2026-03-02T10:00:05+0100 gpu7 kernel: NVRM: Xid (0000:4c:00): 48, a double-bit error\n"
      "gpu8: [ 812.5] NVRM: Xid (PCI:0000:5d:00): 13, Graphics Exception\n"
      "Mar  2 09:00:00 gpu9 kernel: [ 812.5] NVRM: Xid (PCI:0000:5d:00): 31\n"
      "[ 813.0] NVRM: GPU Board Serial Number: 1\n");
  using Fields = std::tuple<int, std::string, std::string, std::optional<double>>;
  std::vector<Fields> found;
  for (const Event& event : evidence.events) {
    EXPECT_EQ(event.kind, Event::Kind::xid);
    found.emplace_back(event.code, event.gpu, event.host, event.time);
  }
  EXPECT_THAT(found, ElementsAre(Fields(79, "0000:3b:00", "", kMonday),
                                 Fields(48, "0000:4c:00", "gpu7", kMonday + 5),
                                 Fields(13, "0000:5d:00", "gpu8", std::nullopt),
                                 Fields(31, "0000:5d:00", "gpu9", std::nullopt)));
  EXPECT_TRUE(evidence.ports.empty());
}

TEST(Events, ACompletionErrorNamesItsPeerInEveryWording) {
  const Evidence evidence = read_text(
      "a1:5:6 [0] net_ib.cc:9 NCCL WARN NET/IB : Got completion with error 4, opcode 1\n"
      "3: a2:5:6 [0] net_ib.cc:9 NCCL WARN NET/IB : Got completion from peer 10.0.0.2<401> with "
      "error 5, opcode 0, len 0\n"
      "[2026-03-02 09:00:00] a3:5:6 [0] net_ib.cc:9 NCCL WARN NET/IB: Got completion from peer "
      "b3<401> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) hca mlx5_3\n"
      "Last error:\n"
      "NET/IB: Got completion from peer b3<401> with status=IBV_WC_RETRY_EXC_ERR(12) "
      "opcode=IBV_WC_SEND(0) hca mlx5_3\n"
      "[rank1]: NET/IB : Got completion from peer b4<401> with status=10 opcode=0\n");
  using Fields = std::tuple<int, std::string, std::string, std::string>;
  std::vector<Fields> found;
  found.reserve(evidence.events.size());
  for (const Event& event : evidence.events)
    found.emplace_back(event.code, event.host, event.peer, event.device);
  EXPECT_THAT(found, ElementsAre(Fields(4, "a1", "", ""), Fields(5, "a2", "10.0.0.2", ""),
                                 Fields(12, "a3", "b3", "mlx5_3"), Fields(10, "", "b4", "")));
  EXPECT_EQ(evidence.events.at(2).time, kMonday);
}

TEST(Events, FollowTheClockOffsetAndTheSpan) {
  const Evidence evidence = read_text(
      "2026-03-02T09:00:00Z gpu7 kernel: NVRM: Xid (PCI:0000:3b:00): 79\n"
      "2026-03-02T09:00:00Z gpu8 kernel: NVRM: Xid (PCI:0000:3b:00): 79\n",
      {.clock_offsets = {{"gpu7", 90}}, .since = kMonday + 60});
  ASSERT_EQ(evidence.events.size(), 1);
  EXPECT_EQ(evidence.events[0].time, kMonday + 90);
}

TEST(Events, OtherFailuresInTheLogAreReportedAsNotRead) {
  const std::string xid = "NVRM: Xid (PCI:0000:3b:00): 79\n";
  EXPECT_THAT(why_unread(xid + "nvidia-nvswitch3: SXid (PCI:0000:c7:00.0): 12028\n"),
              HasSubstr("line 2"));
  EXPECT_THAT(why_unread(xid + "a:1:2 [0] NCCL WARN NET/OFI Request failed\n"),
              HasSubstr("line 2"));
}

}  // namespace
}  // namespace ringfault::readers
