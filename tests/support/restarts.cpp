#include "support/restarts.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <set>

#include "ringfault/results/hdf5_reader.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

nlohmann::json lasting_part(const Outcome& outcome, const Scratch& scratch) {
  nlohmann::json result = portable_part(outcome);
  for (const char* key : {"resumed_at", "notes"}) result.erase(key);
  const Hdf5Reader file(scratch.path("r.h5"));
  for (const char* series : {"steps/step", "steps/rank_loss", "scores/norm"})
    result[series] = nlohmann::json(file.column<double>(series)).dump();
  return result;
}

}  // namespace

std::vector<std::string> eventful_run(const Scratch& scratch) {
  return {"--json",
          "--resume",
          "--out=" + scratch.path("r.h5"),
          "--set=train.checkpoint_dir=" + scratch.path("kept"),
          "--set=train.checkpoint_every=4",
          "--set=train.keep_checkpoints=5",
          "--set=cluster.nodes=3",
          "--set=recovery.retests=2",
          "--set=data.held_out_sequences=2",
          "--set=checks={replay={every=7}, norm={against='history'}}",
          "--set=" + faults({"rank=0, step=6, bit=20, lifetime='intermittent', probability=0.4",
                             "rank=1, step=23, bit=21, site='weight', tensor='wte.weight', index=0",
                             "rank=2, step=18, site='link', layer='wire', bit=3"})};
}

int expect_unbroken_results(const char* variable, int stride, int points,
                            std::string (*launcher)(const Scratch&, const std::string&)) {
  const auto words = [](const Scratch& scratch) {
    std::vector<std::string> all = eventful_run(scratch);
    all.emplace_back("--set=cluster.spare_nodes=2");
    return all;
  };
  const Scratch unbroken;
  const nlohmann::json expected = lasting_part(run_tiny_program(words(unbroken)), unbroken);
  EXPECT_EQ(expected.at("recoveries").size(), 2);
  std::set<std::string> checkpoints;
  for (int point = 1; point <= stride * points; point += stride) {
    SCOPED_TRACE(point);
    const Scratch scratch;
    const Outcome broken = run_tiny_program(
        words(scratch),
        launcher(scratch, fmt::format("export {}={} MARK={} LD_PRELOAD={} "
                                      "ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0",
                                      variable, point, scratch.path("mark"), RINGFAULT_BREAK_AT)));
    if (!std::filesystem::exists(scratch.path("mark"))) break;
    // Only the journal's removal comes after the last write.
    EXPECT_TRUE(broken.status != 0 || std::filesystem::exists(scratch.path("r.h5")));
    const Outcome resumed = run_tiny_program(words(scratch), launcher(scratch, ":"));
    EXPECT_EQ(nlohmann::json::diff(expected, lasting_part(resumed, scratch)).dump(), "[]");
    EXPECT_EQ(scratch.names("kept"), unbroken.names("kept"));
    checkpoints.insert(nlohmann::json::parse(resumed.out).at("resumed_at").dump());
  }
  return static_cast<int>(checkpoints.size());
}

}  // namespace ringfault::test
