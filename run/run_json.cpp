#include "ringfault/run/run_json.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/model/port_json.hpp"
#include "ringfault/run/run.hpp"

namespace ringfault {
namespace {

using Json = nlohmann::ordered_json;

Json state_of(const Target& target) {
  return target.state_name.empty() ? Json() : Json(target.state_name);
}

Json tensor_of(const Target& target) {
  return target.name.empty() ? Json() : Json(target.name);
}

template <class Items, class Convert>
Json list_of(const Items& items, const Convert& convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Json faults_of(const RunConfig& config, const RunResult& result) {
  std::size_t index = 0;
  return list_of(config.faults, [&](const Fault& fault) {
    const FaultTally& tally = result.tallies[index++];
    return Json{{"step", fault.trigger.start()},
                {"rank", fault.rank},
                {"site", name_of(fault.target.site)},
                {"tensor", tensor_of(fault.target)},
                {"state", state_of(fault.target)},
                {"status", name_of(status_of(tally))},
                {"firings", tally.firings},
                {"elements", tally.elements},
                {"changed", tally.changed},
                {"unlisted", tally.elements - tally.listed},
                {"entry", fault.entry},
                {"tensors", list_of(fault.targets(), tensor_of)}};
  });
}

Json injections_of(const RunConfig& config, const RunResult& result) {
  return list_of(result.injections, [&](const Injection& injection) {
    const Fault& fault = config.faults[injection.fault];
    return Json{{"step", injection.step},
                {"rank", fault.rank},
                {"site", name_of(fault.target.site)},
                {"tensor", tensor_of(fault.target_at(injection.target))},
                {"index", injection.element.index == DefectCall::kNoElement
                              ? Json()
                              : Json(injection.element.index)},
                {"before", json_number(injection.element.before)},
                {"after", json_number(injection.element.after)},
                {"changed", injection.element.changed()},
                {"fault", injection.fault},
                {"node", injection.gpu.node},
                {"audit_of", injection.audit ? Json(injection.work_of) : Json()}};
  });
}

Json json_of_alarm(const Alarm& alarm) {
  return {{"step", alarm.step},
          {"check", alarm.check},
          {"ranks", alarm.finding.blame.ranks},
          {"nodes", alarm.nodes},
          {"kind", alarm.finding.kind},
          {"cleared", alarm.finding.cleared},
          {"tensors", alarm.finding.tensors},
          {"evidence", alarm.finding.evidence},
          {"reason", alarm.finding.blame.reason},
          {"hardware_cleared", alarm.finding.blame.hardware_cleared},
          {"cleared_nodes", alarm.cleared_nodes}};
}

Json nodes_in(const std::vector<Withdrawal>& withdrawn) {
  Json nodes = Json::array();
  for (const Withdrawal& withdrawal : withdrawn) nodes.push_back(withdrawal.node);
  return nodes;
}

Json json_of_walk(const WalkBack& walk) {
  constexpr std::array kEnds{"clean_intervals", "start", "retention"};
  return {{"reached", walk.reached},
          {"end", kEnds.at(static_cast<std::size_t>(walk.end))},
          {"steps_replayed", walk.steps_replayed},
          {"ranks", walk.ranks},
          {"confirmed", walk.confirmed}};
}

Json json_of_rollback(const Rollback& rollback) {
  const std::optional<WalkBack>& walk = rollback.walk;
  return {{"step", rollback.step},
          {"nodes", rollback.nodes},
          {"resumed_from", rollback.resumed_from},
          {"spares", rollback.spares},
          {"suspect_from", rollback.suspect_from},
          {"first_corrupted_step",
           walk && walk->first_corrupted ? Json(*walk->first_corrupted) : Json()},
          {"remaining_risk", walk ? Json(walk->risk) : Json()},
          {"walk", walk ? json_of_walk(*walk) : Json()},
          {"repeats", rollback.retest ? Json(rollback.retest->repeats) : Json()},
          {"retests", rollback.retest ? rollback.retest->tries : 0},
          {"kept", rollback.kept},
          {"given_back", nodes_in(rollback.given_back)}};
}

Json json_of_stop(const Stop& stop) {
  constexpr std::array kCauses{"out_of_spares", "out_of_retries", "link_failed"};
  return {{"step", stop.step},
          {"cause", kCauses.at(static_cast<std::size_t>(stop.cause))},
          {"reason", stop.reason},
          {"nodes", stop.nodes},
          {"given_back", nodes_in(stop.given_back)},
          {"prepared", stop.prepared ? json_of_rollback(*stop.prepared) : Json()}};
}

Json json_of_damaged(const DamagedCheckpoint& damaged) {
  return {{"step", damaged.step}, {"reason", damaged.reason}};
}

Json json_of_expectation(const Expectation& expectation) {
  return {{"key", expectation.key},
          {"expected", expectation.expected},
          {"actual", expectation.actual},
          {"met", expectation.met()}};
}

Json json_of_place(const PeerInfo& place) {
  return {{"node", place.gpu.node},
          {"local_index", place.gpu.local_index},
          {"host", place.host},
          {"hardware", place.hardware},
          {"node_name", place.node_name}};
}

Json json_of_port(const Port& port) {
  Json json{{"rank", port.rank}, {"node", port.gpu.node}};
  link::add_counters(json, port.counters);
  return json;
}

Json json_of_nccl(const NcclInUse& nccl, const nccl::FaultPluginTally& faults) {
  const Json injected{{"injections", faults.injections}, {"changed", faults.changed}};
  return {{"version", nccl.version},
          {"library", nccl.library},
          {"all_reduce", nccl.native ? "nccl" : "ring"},
          {"transports", nccl.transports ? Json(*nccl.transports) : Json()},
          {"faults", faults.processes > 0 ? injected : Json()}};
}

void add_counters(Json& json, const RunResult& result) {
  const auto mean = [&](std::int64_t total) {
    return static_cast<double>(total) / static_cast<double>(result.rank_steps);
  };
  const auto transfers = [&](TransferCount count) {
    return Json{{"transfers_per_step", mean(count.transfers)},
                {"bytes_per_step", mean(count.bytes)}};
  };
  json["dispatches_per_step"] = mean(result.counters.dispatches);
  json["device_to_host"] = transfers(result.counters.device_to_host);
  json["host_to_device"] = transfers(result.counters.host_to_device);
  json["device_to_device"] = transfers(result.counters.device_to_device);
}

Json json_of_fault_free(const FinalState& state) {
  return {{"fingerprint", hex(state.fingerprint)},
          {"optimizer_fingerprint", hex(state.optimizer_fingerprint)},
          {"held_out_loss", json_number(state.held_out_loss)}};
}

Json json_of_measure(double value) {
  return std::isnan(value) ? Json() : Json(json_number(value));
}

void add_test_results(Json& json, const RunConfig& config, const RunResult& result) {
  json["hardware"] = name_of(result.hardware());
  json["lost_nodes"] = result.lost_nodes();
  json["latency"] = result.latency() ? Json(*result.latency()) : Json();
  json["symptoms"] = list_of(result.symptoms, [](const Symptom& symptom) {
    return Json{{"name", symptom.name},
                {"value", json_of_measure(symptom.value)},
                {"control", json_of_measure(symptom.control.value_or(NAN))}};
  });
  json["control"] = json["teardown"] = json["report"] = nullptr;
  if (const auto& control = result.control) {
    json["control"] = {{"fingerprint", hex(control->final_state.fingerprint)},
                       {"alarms", list_of(control->alarms, json_of_alarm)}};
  }
  if (const auto& teardown = result.teardown) {
    json["teardown"] = {
        {"warning_seconds", json_number(teardown->warning_seconds)},
        {"seconds", teardown->seconds},
        {"clock", config.teardown && config.teardown->real_clock ? "real" : "simulated"},
        {"communicator", teardown->communicator}};
  }
  if (const auto& report = config.report) {
    json["report"] = {{"url", report->url},
                      {"title", report->title},
                      {"mechanism", report->mechanism},
                      {"symptom", report->symptom},
                      {"ran_on", ran_on(config, result)}};
  }
}

}  // namespace

std::string to_json(const RunConfig& config, const RunResult& result) {
  const FinalState& state = result.final_state;
  Json json{{"device", result.device},
            {"exact", result.exact},
            {"parameters", config.training.layout.parameter_count},
            {"steps", result.steps},
            {"steps_run", result.steps_run},
            {"skipped_steps", result.skipped_steps},
            {"first_loss", json_number(result.first_loss)},
            {"final_loss", json_number(result.final_loss)},
            {"held_out_loss", json_number(state.held_out_loss)},
            {"seconds_per_step", json_number(result.seconds_per_step)},
            {"fingerprint", hex(state.fingerprint)},
            {"optimizer_fingerprint", hex(state.optimizer_fingerprint)},
            {"replicas_agree", state.replicas_agree},
            {"damage", name_of(result.damage)},
            {"fault_free", result.fault_free ? json_of_fault_free(*result.fault_free) : Json()},
            {"stopped", result.stop ? json_of_stop(*result.stop) : Json()},
            {"notes", config.training.notes}};
  add_counters(json, result);
  for (const std::string& note : result.info.notes) json["notes"].push_back(note);
  for (const std::string& note : result.notes) json["notes"].push_back(note);
  json["resumed_at"] = result.resumed_at ? Json(*result.resumed_at) : Json();
  json["damaged_checkpoints"] = list_of(result.damaged_checkpoints, json_of_damaged);
  json["transport"] = result.info.transport;
  json["nccl"] = result.info.nccl ? json_of_nccl(*result.info.nccl, result.nccl_faults) : Json();
  json["processes"] = list_of(result.info.processes, json_of_place);
  json["expect"] = list_of(result.expectations, json_of_expectation);
  add_test_results(json, config, result);
  json["faults"] = faults_of(config, result);
  json["ports"] = list_of(result.ports, json_of_port);
  json["recoveries"] = list_of(result.recoveries, json_of_rollback);
  json["alarms"] = list_of(result.alarms, json_of_alarm);
  json["injections"] = injections_of(config, result);
  return dumped(json);
}

}  // namespace ringfault
