#include "ringfault/run/operations/operations.hpp"

#include <gmock/gmock.h>

#include "support/scratch.hpp"

namespace ringfault {
namespace {

// Only a real GPU has a UUID, so here the places are given.
TEST(Operations, AnAlarmIsJoinedToTheReadingsOfTheBlamedGpu) {
  const test::Scratch scratch;
  const std::string prefix = "GPU-00000000-1111-2222-3333-44444444444";
  scratch.write("host-1.txt", "DCGM_FI_DEV_XID_ERRORS{UUID=\"" + prefix + "2\"} 0\n" +
                                  "DCGM_FI_DEV_XID_ERRORS{UUID=\"" + prefix + "3\"} 79\n");
  Document document = Document::parse(R"(
    cluster = { nodes = 2, gpus_per_node = 2, spare_nodes = 0 }
    alarms = { metrics = "m.prom", incidents = "incidents.jsonl", dcgm = "{node}.txt" })",
                                      scratch.path("s.toml"));
  const RunConfig config = RunConfig::read(document);
  std::vector<PeerInfo> places(4);
  for (int i = 0; i < 4; ++i) {
    places[i] = {.hardware = "NVIDIA H100, " + prefix + std::to_string(i),
                 .node_name = "host-" + std::to_string(i / 2)};
  }
  Operations operations(config, places, cluster::Mode::dry_run, /*injected=*/false,
                        [](const std::string& problem) { ADD_FAILURE() << problem; });
  const std::vector<Alarm> alarms{{.step = 7, .check = "replay", .finding = {.blame = {{3}}}},
                                  {.step = 7, .check = "fingerprint"}};
  operations.on_step({.step = 7, .alarms = alarms});
  EXPECT_TRUE(operations.finish({}).empty());

  std::vector<cluster::Json> gpus;
  cluster::JsonLines::read(scratch.path("incidents.jsonl"), [&](const cluster::Json& incident) {
    gpus.push_back(incident["gpus"]);
  });
  ASSERT_EQ(gpus.size(), 2);
  EXPECT_EQ(gpus[0][0]["gpu_uuid"], prefix + "3");
  EXPECT_EQ(gpus[0][0]["dcgm"]["xid"], 79);
  EXPECT_TRUE(gpus[0][0]["dcgm"]["temperature_c"].is_null());
  EXPECT_TRUE(gpus[1].empty());
  EXPECT_THAT(scratch.read("m.prom"),
              testing::HasSubstr("gpu_uuid=\"" + prefix + R"(3",injected="false",node="host-1")"));
}

}  // namespace
}  // namespace ringfault
