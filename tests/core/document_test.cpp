#include "ringfault/core/scenario/document.hpp"

#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

std::int64_t nodes_in(const std::string& bytes) {
  const Scratch scratch;
  Document document = Document::load(scratch.write("s.toml", bytes));
  const std::int64_t nodes = document.root().table("cluster").integer("nodes", 4, {1, 100});
  document.refuse_unknown_keys();
  return nodes;
}

std::string as_utf16(std::string_view ascii) {
  std::string bytes = "\xFF\xFE";
  for (const char letter : ascii) bytes += {letter, '\0'};
  return bytes;
}

TEST(Document, ReadsFilesAsEditorsSaveThem) {
  EXPECT_EQ(nodes_in(""), 4);
  EXPECT_EQ(nodes_in("\xEF\xBB\xBF[cluster]\r\n\r\nnodes = 7\r\n"), 7);
  EXPECT_EQ(nodes_in("[cluster]\rnodes = 7"), 7);
  EXPECT_EQ(nodes_in(as_utf16("[cluster]\r\nnodes = 7\r\n")), 7);
  EXPECT_EQ(nodes_in("[Cluster]\nNODES = 7.0\n"), 7);
}

TEST(Document, NamesFileLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"[cluster]\n\nnodse = 3", "s.toml:3: unknown key 'cluster.nodse'; did you mean 'nodes'?"},
      {"[clutser]\nnodes = 3", "s.toml:1: unknown key 'clutser'; did you mean 'cluster'?"},
      {"nodes = 3", "s.toml:1: unknown key 'nodes'; it belongs under [cluster]"},
      {"[cluster]\nnodes = 0",
       "s.toml:2: cluster.nodes: 0 is out of range: it must be from 1 to 100"},
      {"[cluster]\nnodes = 2.5", "s.toml:2: cluster.nodes: expected a whole number, not 2.5"},
      {"[cluster]\nnodes = \"3\"", "expected a whole number, not the text \"3\""},
      {"[cluster]\nnodes = 2\nNodes = 3", "'nodes' is given twice"},
      {"cluster = 3", "s.toml:1: cluster: expected a table, not 3"},
      {"My scenario\n[cluster]", "s.toml:1: not valid TOML"},
      {"a.b.c.d.e.f.g.h.i.j = 1", "nested deeper than the limit of 8"},
      {"\n#" + std::string(5000, 'x'), "s.toml:2: the line is longer than the limit"},
      {std::string(300'000, '\n'), "larger than the limit of 256.0 KiB"}};
  for (const auto& bad : cases) {
    EXPECT_THAT(refusal_of([&] { nodes_in(bad.first); }), HasSubstr(bad.second));
  }
}

TEST(Document, SetChangesKeysListItemsAndText) {
  Document document = Document::parse("[[faults]]\nbit = 1\n");
  for (const char* change : {"faults.0.bit=30", "faults[1].site=weight", "a.b = 2.5", "t=x=y"}) {
    document.set(change);
  }
  const Table root = document.root();
  EXPECT_EQ(root.tables("faults").at(0).integer("bit", 0, {}), 30);
  EXPECT_EQ(root.tables("faults").at(1).text("site", ""), "weight");
  EXPECT_EQ(root.table("a").number("b", 0, {}), 2.5);
  EXPECT_EQ(root.text("t", ""), "x=y");
  EXPECT_THAT(refusal_of([&] { document.set("faults.bit=1"); }), HasSubstr("as in faults.0"));
  EXPECT_THAT(refusal_of([&] { document.set("seed"); }), HasSubstr("table.key=value"));
}

TEST(Document, PathsStartFromTheFileButThoseOfSetFromHere) {
  Document document = Document::parse("a = 'x.txt'", "some/folder/s.toml");
  document.set("b=y.txt");
  EXPECT_EQ(document.root().path("a"), "some/folder/x.txt");
  EXPECT_EQ(document.root().path("b"), "y.txt");
}

TEST(Document, TheResolvedScenarioRunsTheSame) {
  for (const char* checks : {"checks={}", "checks.replay.every=3"}) {
    const RunConfig config = tiny_config(
        {checks, faults({"site='optimizer', step=3", "site='activation', count='all', stride=5"})});
    EXPECT_THAT(config.resolved_scenario, HasSubstr("weight_decay = 0.01"));
    Document resolved = Document::parse(config.resolved_scenario);
    const RunConfig again = RunConfig::read(resolved);
    EXPECT_EQ(again.resolved_scenario, config.resolved_scenario);
    EXPECT_EQ(again.checks.size(), config.checks.size());
    LocalMachine local(config);
    EXPECT_EQ(run(again, local.machine()).final_state.fingerprint,
              run(config, local.machine()).final_state.fingerprint);
  }
}

}  // namespace
}  // namespace ringfault::test
