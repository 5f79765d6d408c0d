#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <filesystem>

#include "support/program.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using ::testing::HasSubstr;

class Examples : public ::testing::Test {
 protected:
  Outcome elsewhere(const std::vector<std::string>& words) const {
    return run_program(words, "cd " + scratch_.path() + " &&");
  }

  Scratch scratch_;
};

TEST_F(Examples, EachFileIsListedWithItsCommandAndASentence) {
  std::size_t files = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(RINGFAULT_SOURCE_DIR "/scenarios"))
    files += entry.path().extension() == ".toml" ? 1 : 0;
  const auto listed = json_of({"scenarios"})["scenarios"];
  ASSERT_EQ(listed.size(), files);
  for (const auto& one : listed) {
    EXPECT_THAT(one["summary"].get<std::string>(), ::testing::MatchesRegex(".{25,}[.?]"))
        << one["name"];
  }
  const auto quick = json_of({"scenarios", "QUICK"})["scenarios"];
  ASSERT_EQ(quick.size(), 1);
  EXPECT_EQ(quick[0]["name"], "campaigns/quick");
  EXPECT_EQ(quick[0]["command"], "campaign");
}

TEST_F(Examples, ANameRunsFromAnyFolder) {
  EXPECT_THAT(elsewhere({"run", "pytorch-162338"}).out, ::testing::EndsWith("met\n"));
  EXPECT_THAT(elsewhere({"run", "reported/nccl-1497", "nccl-1950"}).out, HasSubstr("2 ok"));
  // plan/ has one of this name too.
  const Outcome simulated = elsewhere({"sim", "100000-gpus", "--set", "sim.steps=3", "--json"});
  EXPECT_THAT(nlohmann::json::parse(simulated.out)["lost_frames"].get<double>(), ::testing::Gt(0));
}

TEST_F(Examples, AFileOfTheUsersWinsAndIsNeverStoodInFor) {
  scratch_.write("bad-gpu", "mine = 1\n");
  EXPECT_THAT(elsewhere({"run", "bad-gpu"}).err, HasSubstr("unknown key 'mine'"));
  const Outcome absent = elsewhere({"run", "scenarios/bad-gpu.toml"});
  EXPECT_EQ(absent.status, 2);
  EXPECT_THAT(absent.err, HasSubstr("comes with ringfault is 'bad-gpu'"));
}

TEST_F(Examples, AWrongNameGetsTheNearest) {
  EXPECT_THAT(elsewhere({"run", "bad-gup"}).err, HasSubstr("did you mean 'bad-gpu'?"));
  EXPECT_THAT(elsewhere({"run", "100000-gpus"}).err,
              HasSubstr("write plan/100000-gpus or sim/100000-gpus"));
}

TEST_F(Examples, NewCopiesOneAndKeepsWhatExists) {
  EXPECT_THAT(elsewhere({"new", "mine", "--from", "bursts"}).out,
              HasSubstr("ringfault sim mine.toml"));
  EXPECT_EQ(elsewhere({"new", "mine.toml"}).status, 2);
  EXPECT_THAT(elsewhere({"sim", "mine"}).err, HasSubstr("did you mean 'mine.toml'?"));
  EXPECT_THAT(scratch_.read("mine.toml"), HasSubstr("[[links]]"));
  EXPECT_EQ(elsewhere({"new", "mine.toml", "--force"}).status, 0);
  EXPECT_THAT(scratch_.read("mine.toml"), HasSubstr("[[faults]]"));
}

}  // namespace
}  // namespace ringfault::test
