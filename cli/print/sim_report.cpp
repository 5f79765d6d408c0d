#include "ringfault/cli/print/sim_report.hpp"

#include <fmt/format.h>

#include <set>

#include "ringfault/cli/print/job_report.hpp"
#include "ringfault/cli/print/lines.hpp"

namespace ringfault::cli {
namespace {

using sim::Json;

constexpr std::size_t kMostLinksShown = 8;

std::string interval_of(const Json& point) {
  const Json& interval = point.at("slowdown_interval");
  if (interval.is_null() || interval[0] == interval[1]) return "";
  return percent(interval[0]) + " to " + percent(interval[1]);
}

std::string basis_of(const Json& point, const std::string& measured) {
  const Json& beyond = point.at("extrapolation");
  if (beyond.is_null() && !measured.empty()) return "measured: " + measured;
  if (beyond.is_null() && point.at("collective") == "nccl")
    return "the scenario's bandwidths, and NCCL's latencies as fitted to other clusters";
  if (beyond.is_null()) return "the scenario's latency and bandwidth, not fitted to a measurement";
  const double chunks = beyond.at("chunk_size");
  return fmt::format("measured: {}; this is {:.3g} times the ranks of {}, with chunks {}", measured,
                     beyond.at("ranks").get<double>(), beyond.at("from").get<std::string>(),
                     chunks == 1 ? "of a size that it measured"
                                 : fmt::format("{:.3g} times outside its sizes", chunks));
}

void print_limits(const Json& json) {
  print_line("left out", listed(json.at("not_modelled")));
}

void print_links(const sim::SimConfig& config) {
  std::size_t shown = 0;
  for (auto first = config.links.begin();
       first != config.links.end() && shown++ < kMostLinksShown;) {
    const auto end = std::find_if(first, config.links.end(), [&](const auto& link) {
      return link.degradation != first->degradation;
    });
    const std::string which = end - first == 1
                                  ? fmt::format("rank {} to {}", first->from, first->to)
                                  : counted(end - first, "link");
    print_line("link", which + ": " + first->degradation->description());
    first = end;
  }
  if (shown > kMostLinksShown) print_line("", "and more");
}

void print_checks(const Json& json) {
  if (json.at("checks").empty()) return;
  std::vector<std::vector<std::string>> rows{{"check", "every", "one run takes", "adds to a step",
                                              "alarm after", "GPU-hours lost", "if the fault is"}};
  std::set<std::string> bases;
  for (const Json& check : json.at("checks")) {
    rows.push_back({check.at("check"), check.at("every").dump(),
                    step_time(check.at("compute_seconds").get<double>() +
                              check.at("message_seconds").get<double>()),
                    percent(check.at("step_time_penalty")),
                    fmt::format("{:.4g} steps", check.at("latency_steps").get<double>()),
                    fmt::format("{:.4g}", check.at("gpu_hours_lost").get<double>()),
                    check.at("sees")});
    bases.insert(check.at("basis"));
  }
  fmt::print("\n");
  print_table(rows);
  fmt::print("These are means for a fault that fires in {} of the steps. Their basis: {}.\n",
             percent(json.at("fault_probability")),
             printable(listed({bases.begin(), bases.end()})));
  for (const Json& check : json.at("checks")) {
    if (check.at("sample") < 1) {
      fmt::print("Each run of {} checks a sample of {} of the operations.\n",
                 check.at("check").get<std::string>(), percent(check.at("sample")));
    }
  }
  if (const double ledger = json.at("ledger_penalty"); ledger > 0)
    fmt::print("The ledger for rollbacks adds {} to each step.\n", percent(ledger));
}

}  // namespace

void print_simulation(const sim::SimConfig& config, const sim::SimResult& result, const Json& json,
                      const std::string& measured) {
  const sim::Topology& topology = config.topology;
  const link::Network& network = topology.network();
  const bool is_nccl = topology.collective() == sim::Collective::nccl;
  print_line("cluster",
             fmt::format("{} x {} on {}; {:.4g} Gb/s{}", counted(topology.cluster().nodes, "node"),
                         counted(topology.cluster().gpus_per_node, "GPU"), topology.fabric_name(),
                         network.bytes_per_second * 8e-9,
                         is_nccl ? ", with NCCL's algorithms"
                                 : " and " + format_duration(network.latency) + " a ring step"));
  if (config.gpu) print_job(config);
  if (!config.workload.model()) {
    print_line("work",
               fmt::format("{} of compute, and {} in {}{}",
                           format_duration(config.workload.compute_time()),
                           format_size(config.workload.gradient_bytes()),
                           counted(json.at("buckets"), "bucket"),
                           result.traffic.empty()
                               ? fmt::format("; {} all-reduce of {}", topology.collective_name(),
                                             counted(result.ring_steps, "ring step"))
                               : ""));
  }
  print_links(config);
  print_line("basis", basis_of(json, measured));
  print_limits(json);
  print_step_parts(json);
  if (result.traffic.empty()) fmt::print("\n");
  print_line("simulated",
             fmt::format("{}{} on {}",
                         result.sampled ? fmt::format("a sample of {} of ",
                                                      with_commas(result.simulated_steps))
                                        : "",
                         counted(config.steps, "step"),
                         result.engine == sim::Engine::simgrid ? "SimGrid" : "the fast engine"));
  print_line(
      "step",
      fmt::format("clean {}, mean {}, 99th percentile {}", step_time(result.clean_step.count()),
                  step_time(result.mean_step.count()), step_time(result.p99_step.count())));
  const std::string interval = interval_of(json);
  print_line("slowdown", percent(json.at("slowdown")) +
                             (interval.empty() ? "" : ", with a 95% interval of " + interval));
  if (!config.links.empty()) {
    print_link_costs(json);
    print_line("lost", fmt::format("{}{}, with {}", result.sampled ? "about " : "",
                                   large_count(result.lost_frames, "frame"),
                                   large_count(result.timeouts, "timeout")));
  }
  if (config.links.size() <= kMostLinksShown) {
    for (const auto& [rank, counters] : result.ports) print_port(rank, counters);
  }
  print_checks(json);
}

void print_sweep(const std::vector<Json>& points, const std::string& measured) {
  std::vector<std::vector<std::string>> rows(1);
  for (const auto& [key, value] : points.front().at("sweep").items()) rows[0].push_back(key);
  rows[0].insert(rows[0].end(), {"engine", "clean step", "mean step", "slowdown", "95% interval",
                                 "by links", "lost frames"});
  std::set<std::string> settings;
  for (const Json& point : points) {
    std::vector<std::string>& row = rows.emplace_back();
    for (const Json& value : point.at("sweep"))
      row.push_back(value.is_string() ? value.get<std::string>()
                                      : fmt::format("{}", value.get<double>()));
    row.insert(row.end(),
               {point.at("engine").get<std::string>() + (point.at("sampled") ? ", sampled" : ""),
                step_time(point.at("clean_step_seconds")), step_time(point.at("mean_step_seconds")),
                percent(point.at("slowdown")), interval_of(point),
                percent(point.at("link_slowdown")), point.at("lost_frames").dump()});
    settings.insert(point.at("collective").get<std::string>() + " on " +
                    point.at("fabric").get<std::string>());
  }
  print_table(rows);
  fmt::print("\n");
  print_line("simulated", listed({settings.begin(), settings.end()}));
  const auto furthest = std::ranges::max_element(
      points, {}, [](const Json& point) { return point.at("ranks").get<int>(); });
  print_line("basis", basis_of(*furthest, measured));
  print_limits(*furthest);
}

}  // namespace ringfault::cli
