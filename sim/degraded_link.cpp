#include "ringfault/sim/degraded_link.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "ringfault/core/text.hpp"
#include "ringfault/link/model/link_ends.hpp"

namespace ringfault::sim {
namespace {

constexpr std::size_t kMostLinks = 1 << 21;

// Each entry of a link is decoded alone, but real FEC meets their errors together. That can lose
// far more, since the loss grows with the 16th power of the BER.
class Overlaps {
 public:
  explicit Overlaps(link::Line line) : line_(line) {}

  void add(const Table& entry, Rank port, const link::Degradation& degradation) {
    constexpr double kNegligibleLoss = 1e-18, kTolerance = 1.1;
    const auto* errors = degradation.errors_at(degradation.start, Duration(1));
    if (errors == nullptr || errors->profile.pre_fec_ber == 0) return;
    Sum& sum = by_port_[port];
    const bool is_first = sum.ber == 0;
    sum.ber = std::min(link::kLargestBer, sum.ber + errors->profile.pre_fec_ber);
    sum.loss += errors->profile.codeword_loss;
    if (is_first || loss_at(sum.ber) <= kTolerance * sum.loss + kNegligibleLoss) return;
    entry.fail("from",
               fmt::format("an earlier entry also gives the link from rank {} errors "
                           "before FEC, and the two would lose more frames together than each does "
                           "alone; give the link one entry, with their sum of {:.3g}",
                           port, sum.ber));
  }

 private:
  struct Sum {
    double ber = 0, loss = 0;
  };

  double loss_at(double ber) {
    const auto [found, is_new] = losses_.try_emplace(ber);
    if (is_new) found->second = link::independent_errors(ber, line_)->profile(1).codeword_loss;
    return found->second;
  }

  link::Line line_;
  std::map<Rank, Sum> by_port_;
  std::map<double, double> losses_;
};

}  // namespace

bool DegradedLink::is_bad(Step step, Duration clean_step) const {
  if (degradation->when_busy && busy->all_reduces(step, clean_step) == 1) return false;
  return degradation->is_bad(clean_step * static_cast<double>(step - 1), step,
                             stream(Purpose::link_episodes));
}

Duration DegradedLink::stop_time(std::int64_t number) const {
  if (goes_down_once()) return number == 0 ? degradation->start : Duration(INFINITY);
  const Duration time = degradation->every * (static_cast<double>(number) + phase);
  return degradation->down > Duration(0) ? degradation->start + time : time;
}

std::int64_t DegradedLink::stops_by(Duration time) const {
  if (time < stop_time(0)) return 0;
  if (goes_down_once()) return 1;
  return 1 +
         static_cast<std::int64_t>(std::min(0x1p62, (time - stop_time(0)) / degradation->every));
}

std::vector<DegradedLink> read_links(const Table& root, const Topology& topology,
                                     FunctionRef<std::vector<Rank>()> find_peers,
                                     const BusySpells& busy, std::uint64_t seed,
                                     std::vector<std::string>& notes) {
  const std::vector<Table> entries = root.tables("links");
  if (entries.empty()) return {};
  const std::vector<Rank> peers = find_peers();
  std::vector<std::uint64_t> entries_on(peers.size());
  const auto spells = std::make_shared<const BusySpells>(busy);
  std::vector<DegradedLink> links;
  Overlaps overlaps(topology.network().line);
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
    if (degradation->bytes_per_second > topology.network().bytes_per_second) {
      entry.fail("bandwidth", fmt::format("is above network.bandwidth, which is {:.4g} Gb/s",
                                          topology.network().bytes_per_second * 8e-9));
    }
    // A link's draws follow from its port, so that adding another link leaves them alone.
    for (const Rank port : ports) {
      if (entries.size() > 1) overlaps.add(entry, port, *degradation);
      links.push_back(
          {port, peers[port], degradation, spells, seed, entries_on[port]++ << 32U | port});
      links.back().phase = links.back().stream(Purpose::link_episodes).uniform({.index = 1});
    }
    if (links.size() > kMostLinks)
      entry.fail("from", fmt::format("gives more than the limit of {} degraded links",
                                     with_commas(kMostLinks)));
  }
  return links;
}

}  // namespace ringfault::sim
