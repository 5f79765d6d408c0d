#include "fuzz/parsers.hpp"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace ringfault::test {
namespace {

// Those files of a folder of tests/fuzz whose names are the parser's, a dot, and anything.
std::vector<std::pair<std::string, std::string>> inputs_for(const Parser& parser,
                                                            const std::string& folder) {
  std::vector<std::pair<std::string, std::string>> inputs;
  for (const auto& entry :
       std::filesystem::directory_iterator(RINGFAULT_SOURCE_DIR "/tests/fuzz/" + folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(parser.name + std::string("."))) continue;
    std::ostringstream bytes;
    bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    inputs.emplace_back(name, bytes.str());
  }
  return inputs;
}

TEST(Parsers, TakeTheirSeedsAndSurviveThemCutShort) {
  for (const Parser& parser : parsers()) {
    const auto seeds = inputs_for(parser, "accepted");
    EXPECT_FALSE(seeds.empty()) << parser.name;
    for (const auto& [name, bytes] : seeds) {
      EXPECT_TRUE(parser.accepts(bytes)) << name;
      for (std::size_t tenths = 0; tenths < 10; ++tenths)
        parser.accepts(bytes.substr(0, bytes.size() * tenths / 10));
    }
  }
}

TEST(Parsers, RefuseWhatOnceBrokeThem) {
  int inputs = 0;
  for (const Parser& parser : parsers()) {
    for (const auto& [name, bytes] : inputs_for(parser, "refused")) {
      EXPECT_FALSE(parser.accepts(bytes)) << name;
      ++inputs;
    }
  }
  EXPECT_GT(inputs, 0);
}

TEST(Parsers, RefuseNestingWithoutEnd) {
  const std::string brackets = std::string(100'000, '[') + std::string(100'000, ']');
  const std::string object = "{\"time\":" + brackets + "}\n";
  const std::uint64_t length = object.size();
  const std::string header = std::string(reinterpret_cast<const char*>(&length), 8) + object;
  for (const Parser& parser : parsers()) {
    const std::string_view name = parser.name;
    const bool takes_any_bytes =
        name == "words" || name == "tokens" || name == "trial" || name == "text-heaps";
    // The last two are CBOR's lists and texts in pieces.
    for (const std::string& bytes : {object, header, "a = " + brackets,
                                     std::string(400'000, '\x81'), std::string(400'000, '\x7f')}) {
      const bool accepted = parser.accepts(bytes);
      EXPECT_TRUE(takes_any_bytes || !accepted) << name;
    }
  }
}

}  // namespace
}  // namespace ringfault::test
