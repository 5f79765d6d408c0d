#include <fmt/core.h>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/formats/table/row.hpp"

namespace ringfault::readers {
namespace {

constexpr std::int64_t kMostRanksInRow = 4096;

// "3", "8-15" or "0 1 2".
std::vector<int> ranks_in(std::string_view cell) {
  std::vector<int> ranks;
  for (const std::string_view part : says_unknown(cell) ? Words() : parts_of(cell, " ,;[]")) {
    const auto first = index_of(part.substr(0, part.find('-')), 1e9),
               last = index_of(part.substr(part.find('-') + 1), 1e9);
    if (!first || !last || *first > *last ||
        *last - *first + std::ssize(ranks) >= kMostRanksInRow) {
      throw InputError(
          fmt::format("'{}' is no list of up to 4,096 ranks; write it like 3, 8-15 or 0 1 2",
                      cell.substr(0, 40)));
    }
    for (std::int64_t rank = *first; rank <= *last; ++rank) ranks.push_back(static_cast<int>(rank));
  }
  return ranks;
}

}  // namespace

bool add_map_row(Row& row) {
  const auto cell = [&](Role role) {
    return std::string(says_unknown(row[role]) ? "" : row[role]);
  };
  MapRow entry{row.port(),        cell(Role::alias),         PortName::of(cell(Role::peer_port)),
               cell(Role::cable), ranks_in(row[Role::rank]), cell(Role::run)};
  if (entry.port.whole().empty()) return false;
  if (const std::string host = cell(Role::peer_host); !host.empty()) entry.peer.host = host;
  if (const std::string device = cell(Role::device);
      entry.alias.empty() && is_device(device) && is_device(row[Role::port]))
    entry.alias = device;
  MapRow far{.port = entry.peer, .ranks = ranks_in(row[Role::peer_rank]), .run = entry.run};
  row.scan.add_to_map(std::move(entry));
  if (!far.ranks.empty() && !far.port.whole().empty()) row.scan.add_to_map(std::move(far));
  return true;
}

}  // namespace ringfault::readers
