#include "ringfault/run/resume/run_state.hpp"

#include <nlohmann/json.hpp>

#include <fstream>

#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A state that release 0.3.0 wrote, with an entry in that release's keys added to each empty list.
nlohmann::json state_of_0_3_0() {
  std::ifstream file(RINGFAULT_SOURCE_DIR "/tests/fuzz/accepted/run-state.cbor");
  nlohmann::json state = nlohmann::json::from_cbor(file);
  state.update(nlohmann::json::parse(R"({
    "alarms": [{"step": 10, "check": "replay", "nodes": [1], "cleared_nodes": [], "finding": {
      "kind": "mismatch", "evidence": "e", "tensors": ["t"], "cleared": false,
      "blame": {"ranks": [1], "reason": "r", "hardware_cleared": false}}}],
    "recoveries": [{"step": 10, "nodes": [1], "spares": [3], "suspect_from": 8, "resumed_from": 5,
      "kept": [], "retest": {"tries": 4, "repeats": true}, "walk": {"reached": 0, "end": 1,
      "steps_replayed": 8, "first_corrupted": 8, "ranks": [1], "risk": 0.25}}],
    "damaged": [{"step": 15, "reason": "cut short"}],
    "suspects": [{"name": "gpu-7", "node": 1, "step": 10}],
    "accused": [{"name": "gpu-9", "node": 2, "step": 20}]})"));
  state["awaited"] = state["recoveries"][0];
  return state;
}

RunState state_from(const nlohmann::json& state) {
  std::string bytes;
  nlohmann::json::to_cbor(state, bytes);
  return RunState::decode(bytes, "file");
}

TEST(RunState, OfRelease030IsReadWhole) {
  const RunState state = RunState::decode(state_from(state_of_0_3_0()).encode(), "again");
  EXPECT_THAT(state.alarms.at(0).finding.blame.ranks, ElementsAre(1));
  EXPECT_EQ(state.damaged.at(0).reason, "cut short");
  EXPECT_EQ(state.suspects.at(0).name, "gpu-7");
  EXPECT_EQ(state.pending_suspects.at(0).name, "gpu-9");
  for (const Rollback& rollback : {state.recoveries.at(0), state.awaited.value_or(Rollback())}) {
    EXPECT_THAT(rollback.spares, ElementsAre(3));
    EXPECT_EQ(rollback.retest.value_or(Retest()).tries, 4);
    EXPECT_EQ(rollback.walk.value_or(WalkBack()).risk, 0.25);
  }
}

TEST(RunState, WithAMissingKeyIsRefused) {
  nlohmann::json state = state_of_0_3_0();
  state["recoveries"][0].erase("spares");
  EXPECT_THAT(refusal_of([&] { state_from(state); }), HasSubstr("'spares' not found"));
}

}  // namespace
}  // namespace ringfault::test
