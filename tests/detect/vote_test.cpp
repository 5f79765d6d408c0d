#include <map>

#include "ringfault/detect/vote/audit.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Blame blame_of_copies(const std::vector<std::uint64_t>& values, int gpus_per_node = 1) {
  std::vector<Ballot> ballots;
  ballots.reserve(values.size());
  for (Rank rank = 0; rank < std::ssize(values); ++rank) {
    ballots.push_back({rank, rank / gpus_per_node, values[rank]});
  }
  return blame_among_copies(Vote(ballots));
}

TEST(Vote, BlamesOnlyAMinorityOnOneNode) {
  EXPECT_THAT(blame_of_copies({9, 1, 1}).ranks, ElementsAre(0));
  EXPECT_THAT(blame_of_copies({1, 1, 8, 9, 1, 1}, 2).ranks, ElementsAre(2, 3));
  const std::vector<std::pair<std::vector<std::uint64_t>, std::string>> undecided{
      {{1, 2}, "needs three copies"},
      {{1, 1, 2, 2}, "no majority"},
      {{1, 1, 2, 3}, "no majority"},
      {{1, 2, 1, 2, 1}, "nodes 1 and 3, not on one node"}};
  for (const auto& [values, reason] : undecided) {
    EXPECT_THAT(blame_of_copies(values).ranks, IsEmpty());
    EXPECT_THAT(blame_of_copies(values).reason, HasSubstr(reason));
  }
}

// Each node gives its own error, or 0, for whatever it computes.
Blame blame_of_audits(const std::vector<std::uint64_t>& errors) {
  const Placement placement({.nodes = static_cast<int>(errors.size())});
  const auto ask = [&](int distance, const std::vector<Rank>& /*owners*/) {
    std::vector<std::uint64_t> results = errors;
    std::rotate(results.begin(), results.begin() + distance, results.end());
    return results;
  };
  const std::vector<std::uint64_t> next = ask(1, {});
  std::vector<Audit> disputed;
  for (Rank rank = 0; rank < placement.ranks(); ++rank) {
    if (errors[rank] != next[rank])
      disputed.push_back(open_audit(placement, rank, errors[rank], next[rank]));
  }
  return blame_by_majority(disputed, placement, ask);
}

TEST(Audit, NeverBlamesAHealthyNodeForUpToTwoBadOnes) {
  for (int nodes = 4; nodes <= 8; ++nodes) {
    for (int first = 0; first < nodes; ++first) {
      for (int second = 0; second < nodes; ++second) {
        for (const std::uint64_t second_error : {1, 2}) {
          std::vector<std::uint64_t> errors(nodes, 0);
          errors[first] = 1;
          errors[second] = second_error;
          const Blame blame = blame_of_audits(errors);
          SCOPED_TRACE(testing::PrintToString(errors));
          for (const Rank rank : blame.ranks) EXPECT_NE(errors[rank], 0);
          const bool tie = nodes == 4 && first != second && second_error == 1;
          EXPECT_EQ(blame.ranks.empty(), tie);
        }
      }
    }
  }
}

TEST(Audit, SaysWhyItBlamesNobody) {
  EXPECT_THAT(blame_of_audits({0, 1}).reason, HasSubstr("needs three nodes"));
  EXPECT_THAT(blame_of_audits({0, 1, 2}).reason, HasSubstr("no majority"));
  EXPECT_THAT(blame_of_audits({0, 1, 1, 0}).reason, HasSubstr("no majority"));
}

}  // namespace
}  // namespace ringfault::test
