#include "ringfault/inject/fault.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ringfault/core/text.hpp"
#include "ringfault/inject/target_set.hpp"
#include "ringfault/link/model/link_ends.hpp"
#include "ringfault/net/ring.hpp"

namespace ringfault {
namespace {

void require_ring(const Table& table, const char* key, const TrainingConfig& config) {
  if (config.cluster.ranks() == 1) table.fail(key, "a cluster of one rank has no link");
  if (config.ring.native)
    table.fail(key, "NCCL's own all-reduce has no ring to put a link fault in");
}

void read_targets(const Table& table, const TrainingConfig& config, RandomStream random, bool whole,
                  Fault& fault) {
  const Site site = fault.target.site;
  const bool single = is_product(site) || site == Site::link;
  if (!single && (whole || names_target_set(table))) {
    const auto& targets =
        fault.target_set.emplace(read_target_set(table, site, config, random, whole));
    if (!targets.empty()) fault.target = targets.front();
    return;
  }
  table.forbid("above", "needs a site whose tensors are parameters, other than link");
  const auto reaches = [&](std::int64_t element) {
    return !fault.link ||
           Ring::carries(
               {config.layout.parameter_count, config.bucket_elements, config.cluster.ranks()},
               fault.rank, fault.link->phase.value_or(RingPhase::reduce), element);
  };
  fault.target = Target::read(table, site, config, random, reaches, whole);
}

// What it does, and to which elements. Returns whether that is whole tensors unless told otherwise.
bool read_effect(const Table& table, const TrainingConfig& config, const FaultStreams& stream,
                 Fault& fault) {
  fault.defect = read_defect({table, fault.target.site, config, stream(Purpose::fault_bits)});
  const bool whole = fault.defect || strikes_whole_tensors(table);
  if (!fault.defect || fault.defect->has_targets())
    read_targets(table, config, stream(Purpose::fault_target), whole, fault);
  if (!fault.defect)
    fault.corruption = read_corruption({table, fault.target.type, stream(Purpose::fault_bits)});
  return whole;
}

Scope read_scope(const Table& table, const Fault& fault) {
  if (!fault.defect || !fault.defect->is_collective())
    return static_cast<Scope>(table.choice("scope", "hardware", {"hardware", "software", "race"}));
  table.choice("scope", "software", {"software"});
  if (table.has("ranks") || fault.rank != 0)
    table.fail(table.has("ranks") ? "ranks" : "rank", "this kind is the whole ring's");
  return Scope::software;
}

// The ranks share one place and one kind. In software they also fire together.
void read_fault(const Table& table, const TrainingConfig& config, const link::Network& network,
                std::vector<Fault>& faults, std::vector<std::string>& notes) {
  const Site site = read_site(table);
  if (site == Site::link || site == Site::checkpoint)
    table.forbid("ranks", fmt::format("the site {} has one rank", name_of(site)));
  std::vector<Rank> ranks = read_ranks(table, config.cluster.ranks());
  const Step start = table.integer("step", 1, {1});
  const FaultStreams stream(table, config.seed, site, ranks.front(), start);
  std::optional<LinkFault> link;
  if (site == Site::link) {
    require_ring(table, "site", config);
    link = LinkFault::read(table, network, stream(Purpose::link_errors), notes);
  } else {
    for (const char* key : {"layer", "phase"}) table.forbid(key, "needs site = \"link\"");
  }
  // An error rate is a state of the link, and not an event.
  const bool has_rate = link && link->errors;
  const char* lifetime = has_rate ? "permanent" : "once";
  Fault fault{.rank = ranks.front(),
              .target = {.site = site},
              .trigger = Trigger(table, start, stream(Purpose::fault_firing), lifetime),
              .link = link,
              .entry = faults.empty() ? 0 : faults.back().entry + 1};
  const bool whole = !has_rate && read_effect(table, config, stream, fault);
  fault.scope = read_scope(table, fault);
  fault.log_limit = table.integer("log_limit", whole ? 100 : 10'000, {1});
  if (fault.scope == Scope::race && !table.has("rank") && !table.has("ranks") &&
      site != Site::link && site != Site::checkpoint) {
    ranks.resize(config.cluster.ranks());
    std::iota(ranks.begin(), ranks.end(), 0);
  }
  for (const Rank rank : ranks) {
    fault.rank = rank;
    fault.gpu = config.cluster.first_gpu_of(rank);
    const FaultStreams own(table, config.seed, site, rank, start);
    if (fault.scope != Scope::software)
      fault.trigger = Trigger(table, start, own(Purpose::fault_firing), lifetime);
    faults.push_back(fault);
  }
}

// To a run, a degraded link is a wire fault from step 1 on.
void read_degraded_link(const Table& table, const TrainingConfig& config,
                        const link::Network& network, std::vector<Fault>& faults,
                        std::vector<std::string>& notes) {
  require_ring(table, "from", config);
  for (const char* key : {"stall", "every", "episode", "start"}) {
    table.forbid(key, "is for `ringfault sim`, which has a clock");
  }
  const int ranks = config.cluster.ranks();
  const std::vector<Rank> senders = link::read_senders(table, ranks);
  link::check_receiver(table, senders, [&](Rank rank) { return (rank + 1) % ranks; });
  LinkFault link{.network = network};
  link.read_errors(table, notes);
  if (!link.errors) table.fail("from", "the link needs a pre_fec_ber, post_fec_ber or histogram");
  const int entry = faults.empty() ? 0 : faults.back().entry + 1;
  for (const Rank rank : senders) {
    const FaultStreams stream(table, config.seed, Site::link, rank, 0);
    link.random = stream(Purpose::link_errors);

    faults.push_back({.rank = rank,
                      .gpu = config.cluster.first_gpu_of(rank),
                      .scope = Scope::hardware,
                      .target = {.site = Site::link},
                      .trigger = Trigger::lasting(table, stream(Purpose::fault_firing)),
                      .log_limit = 1,
                      .link = link,
                      .entry = entry});
  }
}

}  // namespace

std::vector<Rank> read_ranks(const Table& fault, int ranks) {
  const char* key = fault.has("ranks") ? "ranks" : "rank";
  if (fault.has("ranks")) fault.forbid("rank", "give rank or ranks, not both");
  if (fault.has_text("rank")) fault.fail("rank", "is one number; for every rank, ranks = \"all\"");
  std::vector<std::int64_t> chosen;
  if (fault.has_text("ranks")) {
    fault.choice("ranks", "", {"all"});
    chosen.resize(ranks);
    std::iota(chosen.begin(), chosen.end(), 0);
  } else {
    chosen = fault.has("ranks") ? fault.integers("ranks", {})
                                : std::vector{fault.integer("rank", 0, {})};
  }
  std::ranges::sort(chosen);
  if (chosen.empty()) fault.fail(key, "names no rank");
  if (const auto twice = std::ranges::adjacent_find(chosen); twice != chosen.end())
    fault.fail(key, fmt::format("names rank {} twice", *twice));
  if (chosen.back() >= ranks) {
    fault.fail(key, fmt::format("there is no rank {}: the cluster has {}, 0 to {}", chosen.back(),
                                counted(ranks, "rank"), ranks - 1));
  }
  return {chosen.begin(), chosen.end()};
}

std::vector<Fault> read_faults(const Table& root, const TrainingConfig& config,
                               std::vector<std::string>* notes) {
  const link::Network network = link::Network::read(root.table("network"));
  std::vector<std::string> unheard;
  std::vector<Fault> faults;
  const auto check_count = [&](const char* key) {
    if (faults.size() > kMostFaults)
      root.fail(key, fmt::format("more than the limit of {} faults, counting each rank of an entry",
                                 kMostFaults));
  };
  for (const Table& table : root.tables("faults")) {
    read_fault(table, config, network, faults, notes != nullptr ? *notes : unheard);
    check_count("faults");
  }
  for (const Table& table : root.tables("links")) {
    read_degraded_link(table, config, network, faults, notes != nullptr ? *notes : unheard);
    check_count("links");
  }
  return faults;
}

}  // namespace ringfault
