#include "ringfault/inject/fault.hpp"

#include <fmt/core.h>

#include "ringfault/core/text.hpp"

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

}  // namespace

std::vector<Fault> read_faults(const Table& root, const TrainingPlan& plan) {
  const std::vector<Table> tables = root.tables("faults");
  if (tables.size() > kMostFaults) {
    root.fail("faults", fmt::format("more than the limit of {} faults", kMostFaults));
  }
  std::vector<Fault> faults;

  for (const Table& table : tables) {
    const Site site = read_site(table);
    const Rank rank = read_rank(table, plan.cluster.ranks());
    const Step start = table.integer("step", 1, {1});
    // A fault's streams follow from where and when it strikes, and not from its place in the list,
    // so that adding or removing another leaves its draws alone.
    const std::uint64_t place = RandomStream(plan.seed, Purpose::fault_identity)
                                    .bits({start, rank, static_cast<std::int64_t>(site)});
    const std::uint64_t identity = place + table.integer("stream", 0, {});
    const auto stream = [&](Purpose purpose) { return RandomStream(plan.seed, purpose, identity); };

    const Target target = Target::read(table, site, plan, stream(Purpose::fault_target));
    faults.push_back(
        {.rank = rank,
         .gpu = plan.cluster.first_gpu_of(rank),
         .scope = static_cast<Scope>(table.choice("scope", "hardware", {"hardware", "software"})),
         .target = target,
         .corruption = read_corruption({table, target.type, stream(Purpose::fault_bits)}),
         .trigger = Trigger(table, start, stream(Purpose::fault_firing)),
         .log_limit = table.integer("log_limit", 10'000, {1})});
  }
  return faults;
}

}  // namespace ringfault
