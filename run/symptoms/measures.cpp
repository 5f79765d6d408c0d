#include "ringfault/run/symptoms/measures.hpp"

#include <fmt/core.h>

#include <array>

namespace ringfault {
namespace {

template <double Watched::*field>
constexpr Measure watched(const char* name) {
  return {name, [](const RunResult& run) { return run.watched.*field; }, true};
}

double per_step(const RunResult& run, std::int64_t total) {
  return static_cast<double>(total) / static_cast<double>(run.rank_steps);
}

using Run = const RunResult&;

constexpr std::array kMeasures{
    Measure{"latency",
            [](Run run) { return run.latency() ? static_cast<double>(*run.latency()) : NAN; }},
    Measure{"alarms", [](Run run) { return static_cast<double>(run.alarms.size()); }},
    Measure{"first_loss", [](Run run) { return run.first_loss.value_or(NAN); }},
    Measure{"final_loss", [](Run run) { return run.final_loss.value_or(NAN); }},
    Measure{"loss_drop",
            [](Run run) { return run.first_loss.value_or(NAN) - run.final_loss.value_or(NAN); }},
    Measure{"held_out_loss", [](Run run) { return run.final_state.held_out_loss; }},
    Measure{"skipped_steps", [](Run run) { return static_cast<double>(run.skipped_steps); }},
    Measure{"seconds_per_step", [](Run run) { return run.seconds_per_step.value_or(NAN); }},
    Measure{"dispatches_per_step", [](Run run) { return per_step(run, run.counters.dispatches); }},
    Measure{"downloads_per_step",
            [](Run run) { return per_step(run, run.counters.device_to_host.transfers); }},
    Measure{"downloaded_bytes_per_step",
            [](Run run) { return per_step(run, run.counters.device_to_host.bytes); }},
    Measure{"damaged_checkpoints",
            [](Run run) { return static_cast<double>(run.damaged_checkpoints.size()); }},
    Measure{
        "teardown_warning_seconds",
        [](Run run) { return run.teardown ? run.teardown->warning_seconds.value_or(NAN) : NAN; }},
    Measure{"teardown_seconds", [](Run run) { return run.teardown ? run.teardown->seconds : NAN; }},
    watched<&Watched::largest_update>("largest_update"),
    watched<&Watched::smallest_update>("smallest_update"),
    watched<&Watched::frozen_tensors>("frozen_tensors"),
    watched<&Watched::rows_per_step>("rows_per_step"),
    watched<&Watched::misreduced_elements>("misreduced_elements"),
    watched<&Watched::reduced_scale>("reduced_scale"),
    watched<&Watched::replica_gap>("replica_gap"),
    watched<&Watched::distinct_replicas>("distinct_replicas"),
    watched<&Watched::distinct_xor_hashes>("distinct_xor_hashes"),
    watched<&Watched::distinct_checkpoints>("distinct_checkpoints"),
    watched<&Watched::checkpoint_step_error>("checkpoint_step_error"),
    watched<&Watched::repeated_batches>("repeated_batches"),
};

}  // namespace

std::span<const Measure> measures() {
  return kMeasures;
}

std::string format_measure(double value) {
  if (std::isnan(value)) return "none";
  const bool is_count = std::abs(value) >= 1000 && std::abs(value) < 1e12;
  return is_count ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

}  // namespace ringfault
