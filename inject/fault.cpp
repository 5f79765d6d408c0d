#include "ringfault/inject/fault.hpp"

#include <fmt/core.h>

#include <numeric>
#include <utility>

#include "ringfault/inject/step_counter.hpp"
#include "ringfault/inject/target_set.hpp"
#include "ringfault/inject/unit_targets.hpp"
#include "ringfault/link/model/link_ends.hpp"
#include "ringfault/net/ring.hpp"

namespace ringfault {
namespace {

void require_ring(const Table& table, const char* key, const TrainingConfig& config) {
  if (config.cluster.ranks() == 1) table.fail(key, "a cluster of one rank has no link");
  if (config.ring.native)
    table.fail(key, "NCCL's own all-reduce has no ring to put a link fault in");
}

void read_unit(const Table& table, const TrainingConfig& config, RandomStream random,
               FaultEffect& effect) {
  std::vector<Target>& targets = effect.target_set.emplace(read_unit_targets(table, config));
  std::vector<MatrixShape> shapes;
  shapes.reserve(targets.size());
  for (const Target& target : targets) shapes.push_back(shape_of_product(target, config.layout));
  effect.unit = std::make_shared<const ExecutionUnit>(table, std::move(shapes), random);
  std::erase_if(targets, [&](const Target& target) {
    return !effect.unit->has_tile_in(shape_of_product(target, config.layout));
  });
  effect.target = targets.front();
  if (table.has("scope")) table.choice("scope", "hardware", {"hardware"});
}

void read_targets(const Table& table, const TrainingConfig& config, const FaultSpec& spec,
                  bool whole, FaultEffect& effect) {
  const RandomStream random = spec.streams(Purpose::fault_target);
  if (spec.site == Site::unit) return read_unit(table, config, random, effect);
  const bool single = names_a_module(spec.site) || spec.link;
  const bool is_set = !single && (whole || names_target_set(table));
  if (const auto counter = read_step_counter(table, spec.site, config)) {
    effect.target = *counter;
    return;
  }
  if (is_set) {
    const auto& targets =
        effect.target_set.emplace(read_target_set(table, spec.site, config, random, whole));
    if (!targets.empty()) effect.target = targets.front();
    return;
  }
  table.forbid("above", "needs a site whose tensors are parameters, other than link");
  const auto reaches = [&](std::int64_t element) {
    return !spec.link ||
           Ring::carries(
               {config.layout.parameter_count, config.bucket_elements, config.cluster.ranks()},
               spec.rank, spec.link->phase.value_or(RingPhase::reduce), element);
  };
  effect.target = Target::read(table, spec.site, config, random, reaches, whole);
}

FaultSpec::KindTraits read_effect(const Table& table, const TrainingConfig& config,
                                  const FaultSpec& spec, FaultEffect& effect) {
  const RandomStream bits = spec.streams(Purpose::fault_bits);
  effect.defect = read_defect({table, spec.site, config, bits});
  const bool whole = effect.defect || strikes_whole_tensors(table);
  if (!effect.defect || effect.defect->has_targets())
    read_targets(table, config, spec, whole, effect);
  if (!effect.defect) effect.corruption = read_corruption({table, effect.target.type, bits});
  return {whole, effect.defect && effect.defect->is_collective()};
}

int next_entry(const std::vector<Fault>& faults) {
  return faults.empty() ? 0 : faults.back().entry + 1;
}

// Adds one Fault for each rank of the entry. They share their elements and their kind. Software
// faults also fire together, and the others draw for each rank.
void read_fault(const Table& table, const TrainingConfig& config, const FaultSpec::Context& job,
                std::vector<Fault>& faults) {
  FaultEffect effect{.target = {.site = read_site(table)}};
  if (effect.target.site == Site::link) require_ring(table, "site", config);
  FaultSpec spec = FaultSpec::read(table, job, [&](const FaultSpec& start) {
    return read_effect(table, config, start, effect);
  });
  std::vector<Rank> ranks = read_ranks(table, job.ranks);
  if (std::exchange(spec.in_every_rank, false)) {
    ranks.resize(job.ranks);
    std::iota(ranks.begin(), ranks.end(), 0);
  }
  const int entry = next_entry(faults);
  for (const Rank rank : ranks) {
    spec.rank = rank;
    const FaultStreams own(table, job.seed, spec.site, rank, spec.trigger.start());
    if (spec.scope != Scope::software) spec.trigger.draw_from(own(Purpose::fault_firing));
    faults.push_back({spec, effect, config.cluster.first_gpu_of(rank), entry});
  }
}

// To a run, a degraded link is a wire fault from step 1 on.
void read_degraded_link(const Table& table, const TrainingConfig& config,
                        const FaultSpec::Context& job, std::vector<Fault>& faults) {
  require_ring(table, "from", config);
  for (const char* key : {"stall", "every", "episode", "start"}) {
    table.forbid(key, "is only for `ringfault sim`, since a run counts steps and not time");
  }
  const int ranks = config.cluster.ranks();
  const std::vector<Rank> senders = link::read_senders(table, ranks);
  link::check_receiver(table, senders, [&](Rank rank) { return (rank + 1) % ranks; });
  LinkFault link{.network = job.network};
  link.read_errors(table, job.notes);
  if (!link.errors) table.fail("from", "the link needs a pre_fec_ber, post_fec_ber or histogram");
  const int entry = next_entry(faults);
  const FaultEffect effect{.target = {.site = Site::link}};
  for (const Rank rank : senders) {
    const FaultStreams streams(table, config.seed, Site::link, rank, 0);
    link.random = streams(Purpose::link_errors);
    const FaultSpec spec{Site::link, rank, streams,
                         Trigger::lasting(table, streams(Purpose::fault_firing)), link};
    faults.push_back({spec, effect, config.cluster.first_gpu_of(rank), entry});
  }
}

}  // namespace

std::int64_t FaultEffect::occasions_in_a_pass() const {
  std::int64_t operations = 0;
  for (const Target& each : targets()) operations += std::ssize(each.roles);
  return std::max<std::int64_t>(1, operations);
}

std::vector<Fault> read_faults(const Table& root, const TrainingConfig& config,
                               std::vector<std::string>* notes) {
  const link::Network network = link::Network::read(root.table("network"));
  std::vector<std::string> unheard;
  const FaultSpec::Context job{config.seed, config.cluster.ranks(), network,
                               notes != nullptr ? *notes : unheard};
  std::vector<Fault> faults;
  const auto check_count = [&](const char* key) {
    if (faults.size() > kMostFaults)
      root.fail(key, fmt::format("more than the limit of {} faults, counting each rank of an entry",
                                 kMostFaults));
  };
  for (const Table& table : root.tables("faults")) {
    read_fault(table, config, job, faults);
    check_count("faults");
  }
  for (const Table& table : root.tables("links")) {
    read_degraded_link(table, config, job, faults);
    check_count("links");
  }
  return faults;
}

}  // namespace ringfault
