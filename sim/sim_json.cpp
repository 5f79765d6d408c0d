#include "ringfault/sim/sim_json.hpp"

#include "ringfault/link/model/port_json.hpp"

namespace ringfault::sim {
namespace {

constexpr std::array kNotModelled{"trees", "NVLS", "EFA", "switch queues", "ECMP collisions"};

Json json_of_error(const FitError& error) {
  return {{"rows", error.rows}, {"mean", error.mean}, {"largest", error.largest}};
}

Json json_of_table(const AllReduceTable& table) {
  return {{"file", table.name},
          {"ranks", table.ranks},
          {"nodes", table.nodes > 0 ? Json(table.nodes) : Json()},
          {"gpu", table.gpu.empty() ? Json() : Json(table.gpu)},
          {"corruption", table.corruption.empty() ? Json() : Json(table.corruption)}};
}

// How many times `value` lies outside the range: 1 within it.
double times_beyond(double value, double least, double most) {
  return std::max({1.0, value / most, least / value});
}

Json extrapolation_of(const SimConfig& config, const Calibration& calibration) {
  const AllReduceTable& table = calibration.table;
  const auto rows = bandwidth_bound_rows(table);
  const double ranks = config.topology.cluster().ranks();
  const double chunk = config.workload.buckets().front().bytes / ranks;
  return {{"from", table.name},
          {"ranks", ranks / table.ranks},
          {"chunk_size",
           times_beyond(chunk, rows.front().bytes / table.ranks, rows.back().bytes / table.ranks)}};
}

Json checks_of(const SimConfig& config, const SimResult& result) {
  Json list = Json::array();
  for (std::size_t i = 0; i < config.checks.size(); ++i) {
    const CheckCost& cost = config.checks[i];
    const CheckResult& check = result.checks[i];
    list.push_back({{"check", cost.name},
                    {"every", cost.every},
                    {"compute_seconds", cost.compute.count()},
                    {"message_seconds", (check.time_per_run - cost.compute).count()},
                    {"basis", cost.basis},
                    {"step_time_penalty", check.penalty},
                    {"sees", definition_of(cost.name).sees},
                    {"latency_steps", check.latency_steps},
                    {"latency_seconds", check.latency.count()},
                    {"gpu_hours_lost", check.gpu_hours_lost}});
  }
  return list;
}

}  // namespace

Json to_json(const SimConfig& config, const SimResult& result, const Calibration* calibration) {
  const Topology& topology = config.topology;
  Json json{
      {"engine", result.engine == Engine::simgrid ? "simgrid" : "fast"},
      {"ranks", topology.cluster().ranks()},
      {"collective", topology.collective_name()},
      {"fabric", topology.fabric_name()},
      {"mapping", topology.mapping().name()},
      {"buckets", config.workload.buckets().size()},
      {"ring_steps", result.ring_steps},
      {"steps", config.steps},
      {"sampled", result.sampled},
      {"simulated_steps", result.simulated_steps},
      {"clean_step_seconds", result.clean_step.count()},
      {"mean_step_seconds", result.mean_step.count()},
      {"p99_step_seconds", result.p99_step.count()},
      {"slowdown", result.slowdown_at(result.mean_step.count())},
      {"slowdown_interval", nullptr},
      {"link_slowdown", result.link_slowdown},
      {"lost_frames", link::json_of_count(result.lost_frames)},
      {"timeouts", link::json_of_count(result.timeouts)},
      {"link_failures", link::json_of_count(result.link_failures)},
      {"fault_probability", config.fault_probability},
      {"checks", checks_of(config, result)},
      {"ledger_penalty", result.ledger_time / result.clean_step},
      {"extrapolation", calibration != nullptr ? extrapolation_of(config, *calibration) : Json()},
      {"not_modelled", kNotModelled},
      {"notes", result.notes},
      {"ports", Json::array()}};
  if (result.interval) {
    json["slowdown_interval"] = {result.slowdown_at(result.interval->low),
                                 result.slowdown_at(result.interval->high)};
  }
  for (const auto& [rank, counters] : result.ports) {
    Json port{{"rank", rank}, {"node", topology.mapping().gpu_of(rank).node}};
    link::add_counters(port, counters);
    json["ports"].push_back(port);
  }
  return json;
}

Json to_json(const Calibration& calibration, const AllReduceTable* against) {
  const RingFit& fit = calibration.fit;
  const auto rows = bandwidth_bound_rows(calibration.table);
  Json json = json_of_table(calibration.table);
  json.update(
      {{"collective", "ring"},
       {"fabric", "that of the measurement, which the file does not name"},
       {"latency_seconds", fit.latency.count()},
       {"bytes_per_second", fit.bytes_per_second},
       {"smallest_bytes", rows.front().bytes},
       {"largest_bytes", rows.back().bytes},
       {"error", json_of_error(calibration.error)},
       {"held_out_error", calibration.held_out ? json_of_error(*calibration.held_out) : Json()},
       {"against", nullptr},
       {"not_modelled", kNotModelled}});
  for (const AllReduceTable::Row& row : calibration.table.rows) {
    json["rows"].push_back(
        {{"bytes", row.bytes},
         {"measured_seconds", row.time.count()},
         {"predicted_seconds", fit.predict(row.bytes, calibration.table.ranks).count()},
         {"fitted", row.bytes >= rows.front().bytes}});
  }
  if (against == nullptr) return json;
  json["against"] = json_of_table(*against);
  json["against"]["error"] =
      json_of_error(FitError::of(fit, bandwidth_bound_rows(*against), against->ranks));
  json["against"]["error_at_all_sizes"] =
      json_of_error(FitError::of(fit, against->rows, against->ranks));
  return json;
}

}  // namespace ringfault::sim
