#include "ringfault/sim/degraded_link.hpp"

#include <fmt/format.h>

#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/net/link/link_ends.hpp"

namespace ringfault::sim {
namespace {

constexpr double kStepsPerDoubling = 32, kMostDoublings = 64;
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

Degradation::Degradation(const Table& entry, link::Line line, const BusySpells& busy,
                         std::vector<std::string>& notes)
    : start(entry.duration_or_zero("start", "0s")),
      probability(entry.number("probability", 1, {0, 1})),
      line_(line),
      model_(link::read_error_model(entry, line, notes)) {
  read_drops(entry);
  if (entry.boolean("when_busy", false)) {
    if (!busy.ever()) entry.fail("when_busy", "needs a [sim.busy] table");
    only_when = busy;
  }
  if (entry.has("episode")) episode = entry.duration("episode", "30s");
  if (entry.has("stall") != entry.has("every")) {
    entry.fail(entry.has("stall") ? "stall" : "every",
               "stall and every go together, as in stall = \"100us\", every = \"10s\"");
  }
  if (entry.has("stall")) {
    stall = entry.duration("stall", "100us");
    every = entry.duration("every", "10s");
  } else if (!model_) {
    entry.fail("from",
               "the link needs a pre_fec_ber, post_fec_ber, histogram, drop_ratio or stall");
  }
  if (!model_) entry.forbid("doubles_every", "needs an error rate");
  if (entry.has_text("doubles_every")) {
    doubling_time_ = entry.duration("doubles_every", "1h");
  } else if (entry.has("doubles_every")) {
    doubling_steps_ = entry.integer("doubles_every", 1, {1});
  }
}

// A whole frame that is dropped costs what one with a wrong bit does.
void Degradation::read_drops(const Table& entry) {
  const char* usual = entry.has("drop_ratio") ? "switch" : "line";
  culprit = static_cast<Culprit>(entry.choice("cause", usual, {"line", "switch", "host"}));
  if (model_ || entry.has("stall"))
    entry.forbid("drop_ratio", "cannot go with bit errors or a stall; give it an entry of its own");
  if (model_ && culprit != Culprit::line) entry.fail("cause", "of bit errors is the line");
  if (!entry.has("drop_ratio")) return;
  if (culprit == Culprit::line) entry.fail("cause", "of whole drops is the switch or the host");
  drop_ratio_ = entry.number("drop_ratio", 0, {1e-15, 0.5});
  model_ = link::errors_after_fec(
      -std::expm1(std::log1p(-drop_ratio_) / static_cast<double>(8 * line_.frame_bytes())));
}

std::string Degradation::description() const {
  std::vector<std::string> parts;
  if (model_) {
    parts.push_back(drop_ratio_ > 0 ? fmt::format("{:g} of the frames dropped", drop_ratio_)
                                    : model_->description());
  }
  if (stall > Duration(0)) {
    parts.push_back(
        fmt::format("a stall of {} every {}", format_duration(stall), format_duration(every)));
  }
  if (culprit != Culprit::line)
    parts.emplace_back(culprit == Culprit::host ? "by the host" : "by the switch");
  if (only_when) parts.emplace_back("in busy steps");
  if (probability < 1) parts.push_back(fmt::format("{:g}% of the time", 100 * probability));
  if (start > Duration(0)) parts.push_back("after " + format_duration(start));
  if (doubling_time_) parts.push_back("doubling every " + format_duration(*doubling_time_));
  if (doubling_steps_ > 0) parts.push_back("doubling every " + counted(doubling_steps_, "step"));
  return fmt::format("{}", fmt::join(parts, ", "));
}

const Degradation::Errors* Degradation::errors_at(Duration time, Duration clean_step) const {
  if (!model_) return nullptr;
  const Duration doubling =
      doubling_time_.value_or(clean_step * static_cast<double>(doubling_steps_));
  const double doublings =
      doubling > Duration(0) ? std::clamp((time - start) / doubling, 0.0, kMostDoublings) : 0;
  const auto level = static_cast<int>(std::lround(doublings * kStepsPerDoubling));
  const auto [entry, is_new] = known_.try_emplace(level);
  if (is_new) {
    const link::ErrorProfile profile = model_->profile(std::exp2(level / kStepsPerDoubling));
    entry->second = {profile, profile.losses_per_byte(line_), profile.loss_bytes(line_)};
  }
  return &entry->second;
}

bool DegradedLink::is_bad(Step step, Duration clean_step) const {
  const Duration time = clean_step * static_cast<double>(step - 1);
  if (time < degradation->start) return false;
  if (degradation->only_when && degradation->only_when->all_reduces(step, clean_step) == 1)
    return false;
  if (degradation->probability == 1) return true;
  const auto episode = degradation->episode
                           ? static_cast<Step>(std::fmod(time / *degradation->episode, 0x1p62))
                           : step;
  return stream(Purpose::link_episodes).uniform({episode}) < degradation->probability;
}

std::vector<DegradedLink> read_links(const Table& root, const Topology& topology,
                                     const BusySpells& busy, std::uint64_t seed,
                                     std::vector<std::string>& notes) {
  const std::vector<Table> entries = root.tables("links");
  if (entries.empty()) return {};
  const std::vector<Rank> peers = topology.peers();
  std::vector<std::uint64_t> entries_on(peers.size());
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
        std::make_shared<const Degradation>(entry, topology.network().line, busy, notes);
    // A link's draws follow from its port, so that adding another link leaves them alone.
    for (const Rank port : ports)
      links.push_back({port, peers[port], degradation, seed, entries_on[port]++ << 32U | port});
    if (links.size() > kMostLinks)
      entry.fail("from", fmt::format("gives more than the limit of {} degraded links",
                                     with_commas(kMostLinks)));
  }
  if (entries.size() > 1) note_overlaps(links, notes);
  return links;
}

}  // namespace ringfault::sim
