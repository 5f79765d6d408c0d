#include "ringfault/inject/fault.hpp"

#include <fmt/core.h>

#include "ringfault/core/text.hpp"
#include "ringfault/net/link/link_ends.hpp"
#include "ringfault/net/ring.hpp"

namespace ringfault {
namespace {

constexpr std::size_t kMostFaults = 1000;

Rank read_rank(const Table& fault, int ranks) {
  const std::int64_t rank = fault.integer("rank", 0, {});
  if (rank >= ranks) {
    fault.fail("rank", fmt::format("there is no rank {}: the cluster has {}, 0 to {}", rank,
                                   counted(ranks, "rank"), ranks - 1));
  }
  return static_cast<Rank>(rank);
}

// A fault's streams follow from where and when it strikes, and not from its place in the list, so
// that adding or removing another leaves its draws alone.
class FaultStreams {
 public:
  FaultStreams(const Table& table, std::uint64_t seed, Site site, Rank rank, Step start)
      : seed_(seed),
        identity_(RandomStream(seed, Purpose::fault_identity)
                      .bits({start, rank, static_cast<std::int64_t>(site)}) +
                  table.integer("stream", 0, {})) {}

  RandomStream operator()(Purpose purpose) const { return {seed_, purpose, identity_}; }

 private:
  std::uint64_t seed_, identity_;
};

void require_ring(const Table& table, const char* key, const TrainingPlan& plan) {
  if (plan.cluster.ranks() == 1) table.fail(key, "a cluster of one rank has no link");
  if (plan.ring.native) table.fail(key, "NCCL's own all-reduce has no ring to put a link fault in");
}

Fault read_fault(const Table& table, const TrainingPlan& plan, const link::Network& network,
                 std::vector<std::string>& notes) {
  const Site site = read_site(table);
  const Rank rank = read_rank(table, plan.cluster.ranks());
  const Step start = table.integer("step", 1, {1});
  const FaultStreams stream(table, plan.seed, site, rank, start);
  std::optional<LinkFault> link;
  if (site == Site::link) {
    require_ring(table, "site", plan);
    link = LinkFault::read(table, network, stream(Purpose::link_errors), notes);
  } else {
    for (const char* key : {"layer", "phase"}) table.forbid(key, "needs site = \"link\"");
  }
  const bool has_target = !link || !link->errors;
  const auto reaches = [&](std::int64_t element) {
    return !link ||
           Ring::carries({plan.layout.parameter_count, plan.bucket_elements, plan.cluster.ranks()},
                         rank, link->phase.value_or(RingPhase::reduce), element);
  };
  const Target target =
      has_target ? Target::read(table, site, plan, stream(Purpose::fault_target), reaches)
                 : Target{.site = site};
  return {
      .rank = rank,
      .gpu = plan.cluster.first_gpu_of(rank),
      .scope = static_cast<Scope>(table.choice("scope", "hardware", {"hardware", "software"})),
      .target = target,
      .corruption =
          has_target ? read_corruption({table, target.type, stream(Purpose::fault_bits)}) : nullptr,
      // An error rate is a state of the link, and not an event.
      .trigger =
          Trigger(table, start, stream(Purpose::fault_firing), has_target ? "once" : "permanent"),
      .log_limit = table.integer("log_limit", 10'000, {1}),
      .link = link};
}

// To a run, a degraded link is a wire fault from step 1 on.
void read_degraded_link(const Table& table, const TrainingPlan& plan, const link::Network& network,
                        std::vector<Fault>& faults, std::vector<std::string>& notes) {
  require_ring(table, "from", plan);
  for (const char* key : {"stall", "every", "episode", "start"}) {
    table.forbid(key, "is for `ringfault sim`, which has a clock");
  }
  const int ranks = plan.cluster.ranks();
  const std::vector<Rank> senders = link::read_senders(table, ranks);
  link::check_receiver(table, senders, [&](Rank rank) { return (rank + 1) % ranks; });
  LinkFault link{.network = network};
  link.read_errors(table, notes);
  if (!link.errors) table.fail("from", "the link needs a pre_fec_ber, post_fec_ber or histogram");
  for (const Rank rank : senders) {
    const FaultStreams stream(table, plan.seed, Site::link, rank, 0);
    link.random = stream(Purpose::link_errors);

    faults.push_back({.rank = rank,
                      .gpu = plan.cluster.first_gpu_of(rank),
                      .scope = Scope::hardware,
                      .target = {.site = Site::link},
                      .trigger = Trigger::lasting(table, stream(Purpose::fault_firing)),
                      .log_limit = 1,
                      .link = link});
  }
}

}  // namespace

std::vector<Fault> read_faults(const Table& root, const TrainingPlan& plan,
                               std::vector<std::string>* notes) {
  const link::Network network = link::Network::read(root.table("network"));
  std::vector<std::string> unheard;
  std::vector<Fault> faults;
  const auto check_count = [&](const char* key) {
    if (faults.size() > kMostFaults)
      root.fail(key, fmt::format("more than the limit of {} faults", kMostFaults));
  };
  for (const Table& table : root.tables("faults")) {
    faults.push_back(read_fault(table, plan, network, notes != nullptr ? *notes : unheard));
    check_count("faults");
  }
  for (const Table& table : root.tables("links")) {
    read_degraded_link(table, plan, network, faults, notes != nullptr ? *notes : unheard);
    check_count("links");
  }
  return faults;
}

}  // namespace ringfault
