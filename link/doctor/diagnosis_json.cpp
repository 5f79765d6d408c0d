#include "ringfault/link/doctor/diagnosis_json.hpp"

#include <fmt/core.h>

#include "ringfault/core/json_number.hpp"
#include "ringfault/link/doctor/doctor.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/model/port_json.hpp"

namespace ringfault::doctor {
namespace {

using Json = nlohmann::ordered_json;

Json count_or_null(std::optional<double> count) {
  return count ? link::json_of_count(*count) : Json();
}

template <class Integer>
Json integer_or_null(std::optional<Integer> number) {
  return number ? Json(*number) : Json();
}

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

void add_counts(const readers::Port& port, Json& json) {
  const bool in_codewords = port[Counter::corrected_codewords].known();
  const Count* corrected =
      in_codewords ? &port[Counter::corrected_codewords] : corrected_count(port);
  const Count unknown;
  Json growth;
  for (const auto& [key, count] :
       {std::pair("corrected", corrected != nullptr ? corrected : &unknown),
        std::pair("uncorrectable", &port[Counter::uncorrectable_codewords]),
        std::pair("crc_errors", &port[Counter::crc_errors]),
        std::pair("symbol_errors", &port[Counter::symbol_errors])}) {
    json[key] = count_or_null(count->total);
    if (!count->growth) continue;
    growth[key]["increase"] = count_or_null(count->growth->increase);
    growth[key]["seconds"] = json_number(count->growth->seconds);
  }
  json["corrected_unit"] = nullptr;
  if (corrected != nullptr) {
    json["corrected_unit"] =
        in_codewords ? "codewords" : (port[Counter::corrected_bits].known() ? "bits" : "symbols");
  }
  json["growth"] = growth;
}

Json json_of_cost(const std::optional<Cost>& cost) {
  if (!cost) return nullptr;
  return {{"slowdown", cost->slowdown},
          {"basis", name_of(cost->basis)},
          {"interval", cost->interval ? Json{cost->interval->low, cost->interval->high} : Json()}};
}

void add_effect(const PortDiagnosis& port, Json& json) {
  json["correlation"] = nullptr;
  if (const auto& effect = port.effect) {
    json["correlation"] = {{"signal", effect->signal},
                           {"r", effect->correlation},
                           {"lag_seconds", effect->lag_seconds},
                           {"p_value", effect->p_value},
                           {"significant", effect->significant},
                           {"traffic_removed", effect->traffic_removed},
                           {"rose_at_shift", effect->rose_at_shift}};
  }
  json["cost"] = json_of_cost(port.cost);
}

Json json_of_port(const PortDiagnosis& judged) {
  const readers::Port& port = *judged.port;
  Json json{{"name", port.name}, {"verdict", name_of(judged.verdict)}};
  json["reasons"] = json["rules"] = Json::array();
  for (const Finding& finding : judged.findings) {
    json["reasons"].push_back(finding.text);
    json["rules"].push_back(finding.rule);
  }
  json["pre_fec_ber"] = json_number(judged.pre_fec_ber);
  json["pre_fec_ber_basis"] = text_or_null(std::string(judged.pre_fec_ber_basis));
  json["least_pre_fec_ber"] = json_number(judged.least_pre_fec_ber);
  add_counts(port, json);
  json["temperature_c"] = json_number(judged.temperature_c);
  json["rx_power_dbm"] = nullptr;
  for (const auto& power : judged.rx_power_dbm) json["rx_power_dbm"].push_back(json_number(power));
  json["modelled_loss_ratio"] = json_number(judged.modelled_loss_ratio);
  json["direction"] =
      judged.verdict < Verdict::watch ? Json() : Json(transmits_at_fault(judged) ? "tx" : "rx");
  json["lane"] = integer_or_null(lane_at_fault(judged));
  json["peer"] = text_or_null(port.peer);
  json["cable"] = text_or_null(port.cable);
  json["sender"] = text_or_null(judged.sender);
  json["ranks"] = port.ranks.empty() ? Json() : Json(port.ranks);
  add_effect(judged, json);
  json["notes"] = judged.notes;
  return json;
}

Json json_of_run(const RunSummary& run) {
  constexpr std::array kRoles{"main", "one_node", "remapped"};
  Json json{{"name", run.run->name}, {"role", kRoles[static_cast<std::size_t>(run.role)]}};
  json["simulated"] = run.run->simulated;
  json["median_step_seconds"] = json_number(run.median);
  json["mean_step_seconds"] = json_number(run.mean);
  json["p99_step_seconds"] = json_number(run.p99);
  json["shift"] = nullptr;
  if (const auto& shift = run.shift) {
    json["shift"] = {{"step", integer_or_null(shift->step)},
                     {"before_seconds", shift->before},
                     {"after_seconds", shift->after}};
  }
  json["all_reduce_share"] = json_number(run.all_reduce_share);
  return json;
}

Json json_of_rank(const SlowRank& slow, std::size_t run) {
  return {{"rank", slow.rank},
          {"device", text_or_null(slow.device)},
          {"part", slow.part == SlowRank::Part::compute ? "compute" : "rest"},
          {"pauses", slow.pauses ? Json(slow.readings) : Json()},
          {"period", integer_or_null(slow.period)},
          {"first_step", slow.first_step},
          {"last_step", slow.last_step},
          {"extra_seconds", slow.extra_seconds},
          {"extra_share", slow.extra_share},
          {"evidence", slow.text},
          {"run", run}};
}

Json json_of_events(const EventGroup& group, const readers::Evidence& evidence) {
  const readers::Event& event = *group.first;
  const Json step = group.step != nullptr ? integer_or_null(group.step->step) : Json();
  return {{"kind", event.kind == readers::Event::Kind::xid ? "xid" : "nccl"},
          {"code", event.code},
          {"count", group.count},
          {"host", text_or_null(event.host)},
          {"gpu", text_or_null(event.gpu)},
          {"device", text_or_null(event.device)},
          {"peer", text_or_null(event.peer)},
          {"first_time", json_number(group.first_time)},
          {"last_time", json_number(group.last_time)},
          {"run", group.run != nullptr ? Json(group.run - evidence.runs.data()) : Json()},
          {"step", group.within_step ? step : Json()},
          {"after_step", group.within_step ? Json() : step},
          {"at_shift", group.at_shift},
          {"text", event.text},
          {"file", event.file}};
}

}  // namespace

Json to_json(const Diagnosis& diagnosis, const readers::Evidence& evidence) {
  Json json{{"answer", diagnosis.answer}, {"cause", name_of(diagnosis.cause)}};
  for (const char* list :
       {"suspects", "ports", "other_causes", "slow_ranks", "events", "runs", "files", "unread"})
    json[list] = Json::array();
  for (const std::size_t suspect : diagnosis.suspects)
    json["suspects"].push_back(diagnosis.ports[suspect].port->name);
  for (const PortDiagnosis& port : diagnosis.ports) json["ports"].push_back(json_of_port(port));
  for (const OtherCause& other : diagnosis.other_causes) {
    json["other_causes"].push_back({{"cause", name_of(other.cause)},
                                    {"evidence", other.text},
                                    {"follows_steps", other.follows_steps},
                                    {"aside", other.is_aside}});
  }
  for (const RunSummary& run : diagnosis.runs) {
    for (const SlowRank& slow : run.slow_ranks)
      json["slow_ranks"].push_back(json_of_rank(slow, json["runs"].size()));
    json["runs"].push_back(json_of_run(run));
  }
  for (const EventGroup& group : diagnosis.events)
    json["events"].push_back(json_of_events(group, evidence));
  for (const readers::ReadFile& file : evidence.read)
    json["files"].push_back({{"name", file.name}, {"formats", file.formats}});
  for (const readers::UnreadFile& file : evidence.unread)
    json["unread"].push_back({{"name", file.name}, {"cause", file.cause}});
  json["total_cost"] = json_of_cost(diagnosis.total_cost);
  json["comparisons"] = diagnosis.comparisons;
  json["next_steps"] = diagnosis.next_steps;
  json["notes"] = diagnosis.notes;
  return json;
}

Json to_json(const Acceptance& acceptance) {
  Json json{{"result", name_of(acceptance.result)}, {"ports", Json::array()}};
  for (const Acceptance::Port& port : acceptance.ports) {
    json["ports"].push_back({{"name", port.name},
                             {"result", name_of(port.result)},
                             {"why", text_or_null(port.why)},
                             {"seconds_measured", json_number(port.seconds_measured)},
                             {"seconds_needed", json_number(port.seconds_needed)}});
  }
  return json;
}

void print_with_steps(const Json& json, const readers::Evidence& evidence, std::FILE* stream) {
  const std::string text = dumped(json);
  fmt::print(stream, "{},\n  \"steps\": [", std::string_view(text).substr(0, text.rfind('\n')));
  const char* before = "\n";
  for (std::size_t run = 0; run < evidence.runs.size(); ++run) {
    for (const readers::StepRecord& record : evidence.runs[run].steps) {
      fmt::print(stream,
                 R"({}    {{"step": {}, "seconds": {}, "loss": {}, "grad_norm": {}, "run": {}}})",
                 std::exchange(before, ",\n"), integer_or_null(record.step).dump(),
                 json_number(record.seconds).dump(), json_number(record.loss).dump(),
                 json_number(record.grad_norm).dump(), run);
    }
  }
  fmt::print(stream, "\n  ]\n}}\n");
}

}  // namespace ringfault::doctor
