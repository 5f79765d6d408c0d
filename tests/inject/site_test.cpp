#include "ringfault/inject/site.hpp"

#include <gmock/gmock.h>

#include <map>
#include <set>

namespace ringfault::test {
namespace {

// The ids seed the faults' random streams, so stored campaigns replay only while they stay as in
// release 0.3.0. Give a new site a new id, and add it here.
TEST(Sites, KeepTheirIds) {
  const std::map<std::string, int> pinned{
      {"activation", 0}, {"backward", 1}, {"gradient", 2},   {"reduced", 3}, {"weight", 4},
      {"optimizer", 5},  {"link", 6},     {"checkpoint", 7}, {"bucket", 8},  {"clip", 9},
      {"rows", 10},      {"update", 11},  {"teardown", 12},  {"unit", 13},   {"saved", 14},
      {"nonlinear", 15}, {"data", 16}};
  std::map<std::string, int> ids;
  std::set<Site> distinct;
  for (const SiteTraits& row : all_sites()) {
    ids[row.name] = static_cast<int>(row.site);
    EXPECT_TRUE(distinct.insert(row.site).second) << row.name;
  }
  EXPECT_EQ(ids, pinned);
}

}  // namespace
}  // namespace ringfault::test
