#include "ringfault/analysis/check_set.hpp"

#include <gtest/gtest.h>

namespace ringfault::test {
namespace {

TEST(Thresholds, TheCheapestSetIsNotTheGreedyOne) {
  // Check 0 finds four of six trials for 3. Checks 1 and 2 find three each for 2.5.
  const std::vector<analysis::CheckSet> trials{0b011, 0b011, 0b010, 0b101, 0b101, 0b100};
  const std::vector<double> costs{3, 2.5, 2.5};
  EXPECT_EQ(analysis::cheapest_set(trials, costs, 1), 0b110);
  EXPECT_EQ(analysis::cheapest_set(trials, costs, 0.6), 0b001);
  EXPECT_EQ(analysis::cheapest_set(trials, costs, 0.5), 0b010);
  EXPECT_EQ(analysis::cheapest_set(trials, costs, 0.8, 0b001), 0b011) << "check 0 must stay";
  EXPECT_EQ(analysis::cheapest_set(std::vector<analysis::CheckSet>{0b000, 0b110}, costs, 1), 0b010);
}

}  // namespace
}  // namespace ringfault::test
