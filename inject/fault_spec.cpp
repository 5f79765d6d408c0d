#include "ringfault/inject/fault_spec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

Scope read_scope(const Table& table, Rank rank, bool is_collective) {
  if (!is_collective)
    return static_cast<Scope>(table.choice("scope", "hardware", {"hardware", "software", "race"}));
  table.choice("scope", "software", {"software"});
  if (table.has("ranks") || rank != 0)
    table.fail(table.has("ranks") ? "ranks" : "rank",
               "this kind of fault strikes the whole ring, so it takes no rank");
  return Scope::software;
}

}  // namespace

FaultSpec FaultSpec::read(const Table& table, const Context& job, ReadEffect read_effect) {
  const Site site = read_site(table);
  if (is_outside_work(site))
    table.forbid("ranks",
                 fmt::format("a fault at the site {} has only one rank; use rank", name_of(site)));
  const Rank rank = read_ranks(table, job.ranks).front();
  const Step start = table.integer("step", 1, {1});
  const FaultStreams streams(table, job.seed, site, rank, start);
  std::optional<LinkFault> link;
  if (site == Site::link) {
    link = LinkFault::read(table, job.network, streams(Purpose::link_errors), job.notes);
  } else {
    for (const char* key : {"layer", "phase"}) table.forbid(key, "needs site = \"link\"");
  }
  // An error rate is a state of the link, and not an event.
  const bool has_rate = link && link->errors;
  const Trigger trigger(table, start, streams(Purpose::fault_firing),
                        has_rate ? "permanent" : "once");
  FaultSpec spec{site, rank, streams, trigger, link};
  const KindTraits kind = has_rate ? KindTraits() : read_effect(spec);
  spec.scope = read_scope(table, rank, kind.is_collective);
  spec.in_every_rank = spec.scope == Scope::race && !table.has("rank") && !table.has("ranks") &&
                       !is_outside_work(site);
  spec.log_limit = table.integer("log_limit", kind.strikes_whole_tensors ? 100 : 10'000, {1});
  return spec;
}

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

}  // namespace ringfault
