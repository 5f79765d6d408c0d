#include "ringfault/sim/degraded_link.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/net/link/link_ends.hpp"

namespace ringfault::sim {
namespace {

constexpr std::size_t kMostLinks = 1 << 21;

// FEC meets the errors of two entries together, and loses far more than from each alone.
void note_overlaps(const std::vector<DegradedLink>& links, std::vector<std::string>& notes) {
  std::map<Rank, double> largest;
  for (const DegradedLink& link : links) {
    const auto* errors = link.degradation->errors_at(Duration(0), Duration(1));
    const double ber = errors != nullptr ? errors->profile.pre_fec_ber : 0;
    double& other = largest[link.from];
    if (std::min(ber, other) > 1e-6) {
      notes.push_back(
          fmt::format("two entries give the link from rank {} errors before FEC; each is decoded "
                      "alone, which loses too little, so give it one",
                      link.from));
      return;
    }
    other = std::max(other, ber);
  }
}

}  // namespace

bool DegradedLink::is_bad(Step step, Duration clean_step) const {
  if (degradation->when_busy && busy->all_reduces(step, clean_step) == 1) return false;
  return degradation->is_bad(clean_step * static_cast<double>(step - 1), step,
                             stream(Purpose::link_episodes));
}

std::vector<DegradedLink> read_links(const Table& root, const Topology& topology,
                                     const BusySpells& busy, std::uint64_t seed,
                                     std::vector<std::string>& notes) {
  const std::vector<Table> entries = root.tables("links");
  if (entries.empty()) return {};
  const std::vector<Rank> peers = topology.peers();
  std::vector<std::uint64_t> entries_on(peers.size());
  const auto spells = std::make_shared<const BusySpells>(busy);
  std::vector<DegradedLink> links;
  for (const Table& entry : entries) {
    std::vector<Rank> ports = link::read_senders(entry, topology.cluster().ranks());
    for (Rank& rank : ports) {
      if (peers[topology.port_of(rank)] < 0) {
        entry.fail(
            "from",
            fmt::format("there is no link from rank {}: it sends nothing over the network", rank));
      }
      rank = topology.port_of(rank);
    }
    link::check_receiver(entry, ports, [&](Rank port) { return peers[port]; });
    std::ranges::sort(ports);
    ports.erase(std::unique(ports.begin(), ports.end()), ports.end());
    const auto degradation =
        std::make_shared<const link::Degradation>(entry, topology.network().line, notes);
    if (degradation->when_busy && !busy.ever()) entry.fail("when_busy", "needs a [sim.busy] table");
    // A link's draws follow from its port, so that adding another link leaves them alone.
    for (const Rank port : ports)
      links.push_back(
          {port, peers[port], degradation, spells, seed, entries_on[port]++ << 32U | port});
    if (links.size() > kMostLinks)
      entry.fail("from", fmt::format("gives more than the limit of {} degraded links",
                                     with_commas(kMostLinks)));
  }
  if (entries.size() > 1) note_overlaps(links, notes);
  return links;
}

}  // namespace ringfault::sim
