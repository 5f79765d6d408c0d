#include "ringfault/core/scenario/readers.hpp"

#include "support/simulations.hpp"

namespace ringfault::test {
namespace {

TEST(Readers, AcceptEachOthersTables) {
  const Changes tables{"teardown={}",
                       "guard.observe=true",
                       "plan.duration='1d'",
                       "sim.steps=1",
                       "network.fabric='fat-tree'",
                       "cluster.device='cpu'",
                       "noise.shuffle_sums=true"};
  EXPECT_EQ(sim_config(tables).steps, 1);
  EXPECT_EQ(tiny_config(tables).checks.size(), 3);
}

TEST(Readers, RefuseAnUnknownKeyInATableOfTheirOwn) {
  for (const auto& [reader, table] : {std::pair{Reader::guard, "guard"},
                                      {Reader::plan, "plan"},
                                      {Reader::nccl_plugin, "network"},
                                      {Reader::run, "nobodys"}}) {
    Document document = Document::parse(std::string(table) + ".typo = 1");
    std::vector<std::string> notes;
    EXPECT_THAT(refusal_of([&, who = reader] { finish_reading(document, who, notes); }),
                testing::HasSubstr(table));
  }
}

}  // namespace
}  // namespace ringfault::test
