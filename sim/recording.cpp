#include "ringfault/sim/recording.hpp"

#include <fmt/core.h>

#include <cmath>
#include <utility>

namespace ringfault::sim {
namespace {

constexpr std::int64_t kRecordingVersion = 1;
constexpr std::size_t kBufferedValues = 1 << 16;

// A link that is narrow from the start and all the time has trained at that rate, and says so.
double trained_rate(const SimConfig& config, Rank port) {
  for (const DegradedLink& link : config.links) {
    const link::Degradation& entry = *link.degradation;
    if (link.from == port && entry.bytes_per_second > 0 && entry.start == Duration(0) &&
        entry.probability == 1 && !entry.when_busy)
      return entry.bytes_per_second;
  }
  return config.topology.network().bytes_per_second;
}

}  // namespace

Recording::Recording(const std::filesystem::path& path, Overwrite overwrite,
                     const SimConfig& config)
    : config_(config),
      writer_(path, overwrite),
      next_sample_(config.record_every),
      has_outages_(std::ranges::any_of(config.links, [](const DegradedLink& link) {
        return link.degradation->down > Duration(0);
      })) {
  writer_.attribute("format", "ringfault-recording");
  writer_.attribute("version", kRecordingVersion);
  writer_.attribute("source", "simulated");
  writer_.attribute("ringfault_version", RINGFAULT_VERSION);
  writer_.attribute("bits_per_second", 8 * config.topology.network().bytes_per_second);
}

void Recording::on_step(Step step, Duration time, PortTally& ports) {
  if (step == 1) describe(ports.read());
  now_ += time;
  for (const auto& [rank, pace] : config_.workload.stragglers().struck_in(step))
    paused_[rank] += config_.workload.compute_time() * (pace.factor - 1) + pace.pause;
  steps_.push_back(step);
  series_["steps/seconds"].push_back(time.count());
  series_["steps/end_time"].push_back(now_.count());
  if (now_ >= next_sample_ || step == config_.steps) {
    sample(ports.read(), &ports);
    sample_ranks(step);
    next_sample_ = config_.record_every * (std::floor(now_ / config_.record_every) + 1);
  }
  if (std::max(steps_.size(), series_["samples/time"].size() * ports_) >= kBufferedValues) flush();
}

void Recording::describe(const Ports& ports) {
  const std::vector<Rank> peers = peers_of(config_.topology, config_.transfers);
  std::vector<std::string> names;
  std::map<std::string, std::vector<std::int64_t>> columns;
  std::vector<double> speeds;
  Ports zeros;
  for (const auto& [rank, counters] : ports) {
    const Gpu gpu = config_.topology.mapping().gpu_of(rank);
    names.push_back(
        fmt::format("node{}:nic{}", gpu.node, gpu.local_index / config_.topology.gpus_per_nic()));
    columns["ports/rank"].push_back(rank);
    columns["ports/node"].push_back(gpu.node);
    columns["ports/sends_to"].push_back(peers[rank]);
    speeds.push_back(8 * trained_rate(config_, rank));
    zeros[rank];
  }
  ports_ = static_cast<int>(ports.size());
  writer_.append("ports/name", names);
  writer_.append("ports/bits_per_second", speeds);
  for (const auto& [name, values] : columns) writer_.append(name, values);
  sample(zeros, nullptr);
}

void Recording::sample(const Ports& ports, const PortTally* port_tally) {
  series_["samples/time"].push_back(now_.count());
  for (const auto& [rank, port] : ports) {
    port.for_each([&](std::string_view name, double value) {
      const bool only_simulated = name == "undetected_frames" || name == "resent_frames" ||
                                  name == "failures" || name == "stall_seconds";
      if (!only_simulated) counters_[fmt::format("counters/{}", name)].push_back(value);
    });
    const LoadCounters load = port_tally != nullptr ? port_tally->load_of(rank) : LoadCounters();
    counters_["counters/rx_bytes"].push_back(load.rx_bytes);
    counters_["counters/rx_missed_errors"].push_back(load.rx_missed_errors);
    counters_["counters/pause_frames"].push_back(load.pause_frames);
    if (has_outages_) counters_["counters/link_downs"].push_back(load.link_downs);
    for (int bin = 0; bin < link::kHistogramBins; ++bin) {
      counters_[fmt::format("counters/bin_{}", bin)].push_back(port.histogram[bin]);
    }
  }
}

void Recording::sample_ranks(Step step) {
  const int ranks = config_.topology.cluster().ranks();
  if (ranks > static_cast<int>(PortTally::kMostLinks)) return;
  series_["ranks/step"].push_back(static_cast<double>(step));
  const Workload& workload = config_.workload;
  const Step steps = step - sampled_step_;
  for (Rank rank = 0; rank < ranks; ++rank) {
    const Duration usual =
        workload.compute_time() * workload.stragglers().mean_factor(rank, step, steps);
    compute_seconds_.push_back(
        (usual + std::exchange(paused_[rank], {}) / static_cast<double>(steps)).count());
  }
  sampled_step_ = step;
}

void Recording::flush() {
  if (!compute_seconds_.empty())
    writer_.append("ranks/compute_seconds", std::exchange(compute_seconds_, {}),
                   config_.topology.cluster().ranks());
  writer_.append("steps/step", std::exchange(steps_, {}));
  for (auto& [name, values] : series_) writer_.append(name, std::exchange(values, {}));
  for (auto& [name, values] : counters_) writer_.append(name, std::exchange(values, {}), ports_);
}

void Recording::commit() {
  flush();
  writer_.commit();
}

}  // namespace ringfault::sim
