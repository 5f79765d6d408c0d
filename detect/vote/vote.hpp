#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ringfault/core/ids.hpp"

namespace ringfault {

// What one GPU got for something that all should get alike.
struct Ballot {
  Rank rank = 0;
  Node node = 0;
  std::uint64_t value = 0;
};

struct Vote {
  // `leading` has the ballots with the commonest value, or on a tie the earliest value.
  std::vector<Ballot> leading, dissenting;

  explicit Vote(std::span<const Ballot> ballots);

  bool unanimous() const { return dissenting.empty(); }
  bool has_majority() const { return leading.size() > dissenting.size(); }
};

// Who is at fault, and on what grounds; or nobody, and why not.
struct Blame {
  std::vector<Rank> ranks;
  std::string reason;
  // A replay gave the same result.
  bool hardware_cleared = false;
};

// For copies that differ. Blames only a minority that lies on one node: one that is spread wider
// points to a link or to software, and replacing nodes would not mend it.
Blame blame_among_copies(const Vote& vote);

// Sorted, each once.
std::vector<Rank> ranks_of(std::span<const Ballot> ballots);
std::vector<Node> nodes_of(std::span<const Ballot> ballots);

}  // namespace ringfault
