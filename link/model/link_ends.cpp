#include "ringfault/link/model/link_ends.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ringfault/core/text.hpp"

namespace ringfault::link {

std::vector<Rank> read_senders(const Table& entry, int ranks) {
  std::vector<Rank> senders;
  if (entry.has_text("from") && entry.choice("from", "", {"all"}) == 0) {
    senders.resize(ranks);
    std::iota(senders.begin(), senders.end(), 0);
    return senders;
  }
  const std::vector<std::int64_t> named =
      entry.has("from") ? entry.integers("from", {}) : std::vector{entry.integer("from", 0, {})};
  if (named.empty()) entry.fail("from", "names no rank");
  for (const std::int64_t rank : named) {
    if (rank >= ranks) {
      entry.fail("from", fmt::format("there is no link from rank {}: the cluster has {}, 0 to {}",
                                     rank, counted(ranks, "rank"), ranks - 1));
    }
    senders.push_back(static_cast<Rank>(rank));
  }
  std::ranges::sort(senders);
  const auto twice = std::ranges::adjacent_find(senders);
  if (twice != senders.end()) entry.fail("from", fmt::format("names rank {} twice", *twice));
  return senders;
}

void check_receiver(const Table& entry, const std::vector<Rank>& senders,
                    FunctionRef<Rank(Rank)> receiver_of) {
  if (!entry.has("to")) return;
  const std::int64_t to = entry.integer("to", 0, {});
  for (const Rank from : senders) {
    if (receiver_of(from) == to) continue;
    entry.fail("to", fmt::format("there is no link from rank {} to rank {}: it sends to rank {}",
                                 from, to, receiver_of(from)));
  }
}

}  // namespace ringfault::link
