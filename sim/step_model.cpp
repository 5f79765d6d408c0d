#include "ringfault/sim/step_model.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "ringfault/sim/simgrid_engine.hpp"

namespace ringfault::sim {
namespace {

// The fast engine's seconds on one core. They only decide how many steps it samples, and are
// constants so that a result does not depend on the machine.
constexpr double kPerSlot = 2e-8, kPerCrossing = 1e-7, kPerLoss = 7e-8, kPerStall = 2.5e-7,
                 kPerPair = 3e-8;
// A link that gets worse is looked at this often.
constexpr int kLooks = 16;

}  // namespace

StepModel::StepModel(const SimConfig& config) : config_(config) {
  // Whether a link can stall depends on the length of the run, and so on the clean step.
  for (const bool with_links : {false, true}) {
    if (with_links && config.links.empty()) break;
    timed_.clear();
    slots_.clear();
    for (const Workload::Bucket& bucket : config.workload.buckets()) {
      for (const Phase& phase : config.topology.all_reduce(bucket.bytes)) {
        slots_.push_back({add_phase(phase, with_links), bucket.ready_at});
      }
    }
    lay_out_clean_step();
  }
  for (const CheckCost& check : config.checks) {
    for (const Phase& phase : check.messages) add_phase(phase, false);
  }
  for (const Phase& phase : config.ledger.messages) add_phase(phase, false);
  look_ahead();
}

bool StepModel::can_stall(const DegradedLink& link) const {
  constexpr double kNegligible = 1e-12;
  const auto steps = static_cast<double>(config_.steps);
  const link::LossRate* worst = link.degradation->errors_at(clean_step_ * steps, clean_step_);
  const double exposed =
      2 * config_.workload.gradient_bytes() +
      1e4 * static_cast<double>(slots_.size() * config_.topology.cluster().ranks());
  return link.degradation->stall > Duration(0) ||
         worst->losses_per_byte * exposed * steps > kNegligible;
}

int StepModel::add_phase(const Phase& phase, bool with_links) {
  const auto known = std::ranges::find(timed_, phase, &Timed::phase);
  if (known != timed_.end()) return static_cast<int>(known - timed_.begin());
  std::multimap<Rank, int> by_port;
  for (int link = 0; with_links && link < std::ssize(config_.links); ++link) {
    if (can_stall(config_.links[link])) by_port.emplace(config_.links[link].from, link);
  }
  std::vector<Crossing> crossings;
  std::vector<int> hops;
  for (int index = 0; !by_port.empty() && index < config_.topology.hops(phase); ++index) {
    const Hop hop = config_.topology.hop(phase, index);
    if (hop.over_nvlink) continue;
    for (auto [entry, end] = by_port.equal_range(config_.topology.port_of(hop.from)); entry != end;
         ++entry) {
      crossings.push_back({entry->second, index});
      hops.push_back(index);
    }
  }
  FastEngine fast(config_.topology.flows(phase), hops);
  const double clean = fast.clean_seconds();
  timed_.push_back({phase, std::move(crossings), std::move(fast), clean});
  return static_cast<int>(timed_.size()) - 1;
}

void StepModel::lay_out_clean_step() {
  const Duration compute = config_.workload.compute_time();
  Duration now{0};
  for (Slot& slot : slots_) {
    slot.window.start = std::max(now, compute * slot.ready_at);
    now = slot.window.end = slot.window.start + Duration(timed_[slot.timed].clean_seconds);
  }
  clean_step_ = std::max(now, compute);
  // The second round starts where the step before left the network.
  Duration idle_since{0};
  for (int round = 0; round < 2; ++round, idle_since -= clean_step_) {
    for (Slot& slot : slots_) {
      if (timed_[slot.timed].phase.shape == Phase::Shape::within_nodes) continue;
      slot.window.idle_since = std::exchange(idle_since, slot.window.end);
    }
  }
}

void StepModel::look_ahead() {
  for (int index = 0; index < std::ssize(timed_); ++index) {
    const auto slots = static_cast<double>(std::ranges::count(slots_, index, &Slot::timed));
    expect(timed_[index], slots * config_.workload.busy().mean_all_reduces());
  }
  outlook_.fast_effort += Duration(config_.workload.has_jitter() ? 1e-6 : 5e-8);
}

void StepModel::expect(const Timed& timed, double slots) {
  const Duration end = clean_step_ * static_cast<double>(config_.steps);
  // A stall can also reach into a phase from the idle time before it.
  Duration longest_idle{0};
  for (const Slot& slot : slots_)
    longest_idle = std::max(longest_idle, slot.window.start - slot.window.idle_since);
  double stalls = 0;
  double losses = 0;
  double most_stalls = 0;
  for (const auto& [link, hop] : timed.crossings) {
    const link::Degradation& degradation = *config_.links[link].degradation;
    const double periodic =
        degradation.stall > Duration(0)
            ? (Duration(timed.clean_seconds) + std::min(degradation.stall, longest_idle / slots)) /
                  degradation.every
            : 0;
    link::ExpectedLosses expected;
    for (int look = 0; look < kLooks && degradation.start < end; ++look) {
      const Duration time = degradation.start + (end - degradation.start) * (look + 1) / kLooks;
      if (const auto* errors = degradation.errors_at(time, clean_step_)) {
        expected = link::expect_losses(
            {timed.phase.ring_steps, timed.phase.chunk_bytes, config_.pipelined}, *errors,
            config_.topology.network());
      }
      const double weight = degradation.probability * (1 - degradation.start / end) / kLooks;
      stalls += weight * (expected.struck_chunks + periodic);
      losses += weight * expected.losses;
      outlook_.timeouts += slots * weight * expected.timeouts;
    }
    most_stalls += expected.struck_chunks + periodic;
  }
  const auto crossings = static_cast<double>(timed.crossings.size());
  outlook_.most_stalls = std::max(outlook_.most_stalls, most_stalls);
  outlook_.fast_effort +=
      Duration(slots * (kPerSlot + crossings * kPerCrossing + losses * kPerLoss +
                        stalls * (kPerStall + kPerPair * std::min(stalls, crossings))));
  const Duration once =
      simgrid_effort(config_.topology.hops(timed.phase),
                     static_cast<double>(timed.phase.ring_steps), timed.fast.sharers());
  outlook_.simgrid_setup += once;
  outlook_.simgrid_effort += once * slots * -std::expm1(-stalls);
}

std::string StepModel::obstacle() const {
  for (const Timed& timed : timed_) {
    if (!timed.fast.obstacle().empty()) return timed.fast.obstacle();
  }
  return "";
}

void StepModel::use(Engine engine) {
  engine_ = engine;
  if (engine != Engine::simgrid) return;
  for (Timed& timed : timed_) {
    timed.flows = config_.topology.flows(timed.phase);
    timed.clean_seconds = simgrid_seconds(timed.flows, {});
  }
  lay_out_clean_step();
}

bool StepModel::varies() const {
  return config_.workload.varies() ||
         std::ranges::any_of(timed_, [](const Timed& timed) { return !timed.crossings.empty(); });
}

std::int64_t StepModel::ring_steps() const {
  std::int64_t steps = 0;
  for (const Phase& phase : config_.topology.all_reduce(1)) steps += phase.ring_steps;
  return steps;
}

double StepModel::bytes_per_link() const {
  double bytes = 0;
  for (const Slot& slot : slots_) {
    const Phase& phase = timed_[slot.timed].phase;
    if (phase.shape != Phase::Shape::within_nodes)
      bytes += static_cast<double>(phase.ring_steps) * phase.chunk_bytes;
  }
  return bytes *
         (config_.topology.collective() == Collective::rails ? 1 : config_.topology.gpus_per_nic());
}

Duration StepModel::time_of(const StepWork& work) const {
  Duration time = work.compute;
  for (const Phase& phase : work.messages)
    time += Duration(std::ranges::find(timed_, phase, &Timed::phase)->clean_seconds);
  return time;
}

void StepModel::draw_stalls(const Slot& slot, Step step, int round,
                            std::span<link::LinkTally> tallies) {
  const Timed& timed = timed_[slot.timed];
  const Duration now = clean_step_ * static_cast<double>(step - 1);
  stalls_.clear();
  for (const auto& [index, hop] : timed.crossings) {
    const DegradedLink& link = config_.links[index];
    if (!link.is_bad(step, clean_step_)) continue;
    const link::Traffic traffic{timed.phase.ring_steps, timed.phase.chunk_bytes, config_.pipelined};
    if (const auto* errors = link.degradation->errors_at(now, clean_step_)) {
      // A step has under 2^19 slots, and at most 16 rounds.
      RandomSequence random(link.stream(Purpose::link_errors), step, hop,
                            round * std::ssize(slots_) + (&slot - slots_.data()));
      link::draw_losses(traffic, *errors, config_.topology.network(), random, tallies[index],
                        [this, hop = hop](std::int64_t ring_step, Duration stall) {
                          stalls_.push_back({hop, ring_step, stall.count()});
                        });
    }
    if (link.degradation->stall == Duration(0) || round > 0) continue;
    const Window window{now + slot.window.idle_since, now + slot.window.start,
                        now + slot.window.end};
    add_periodic_stalls(hop, traffic.chunks, link, window, tallies[index], stalls_);
  }
}

Duration StepModel::run(Step step, std::span<link::LinkTally> tallies) {
  const Duration compute = config_.workload.slowest_time(step);
  Duration now{0};
  const int rounds = config_.workload.busy().all_reduces(step, clean_step_);
  for (int round = 0; round < rounds; ++round) {
    for (const Slot& slot : slots_) {
      Timed& timed = timed_[slot.timed];
      draw_stalls(slot, step, round, tallies);
      double seconds = timed.clean_seconds;
      if (!stalls_.empty()) {
        seconds = engine_ == Engine::simgrid ? simgrid_seconds(timed.flows, stalls_)
                                             : timed.fast.seconds(stalls_);
      }
      now = std::max(now, compute * slot.ready_at) + Duration(seconds);
    }
  }
  return std::max(now, compute);
}

Duration StepModel::run_without_stalls(Step step) const {
  const Duration compute = config_.workload.slowest_time(step);
  Duration now{0};
  for (int round = config_.workload.busy().all_reduces(step, clean_step_); round > 0; --round) {
    for (const Slot& slot : slots_)
      now = std::max(now, compute * slot.ready_at) + Duration(timed_[slot.timed].clean_seconds);
  }
  return std::max(now, compute);
}

}  // namespace ringfault::sim
