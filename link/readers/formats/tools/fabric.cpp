#include "ringfault/link/readers/formats/tools/fabric.hpp"

#include <fmt/core.h>

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/reading.hpp"

namespace ringfault::readers {
namespace {

std::string guid_name(std::string_view guid) {
  take_prefix(guid, "0x");
  guid.remove_prefix(std::min(guid.size(), guid.find_first_not_of('0')));
  return guid.empty() ? "" : "0x" + lowercase(guid);
}

// Without a subnet manager, every port has the LID 0 or 65535.
std::string lid_name(std::string_view lid) {
  const std::int64_t number = index_of(in_decimal(lid), 65534).value_or(0);
  return number == 0 ? "" : fmt::format("lid{}", number);
}

// Empty for a description that the vendor gives to every such node.
PortName described(std::string_view node, const std::string& number) {
  if (const auto managed = match_start(node, "MF0;{host...}:{...}/{unit...}")) {
    // A director switch has many units.
    const std::string_view host = (*managed)["host"], unit = (*managed)["unit"];
    return {unit == "U1" ? std::string(host) : fmt::format("{}/{}", host, unit), number};
  }
  const Words words = parts_of(node);
  if (words.empty() || words[0].starts_with("localhost") || has(node, "Mellanox Technologies"))
    return {};
  if (words.size() == 2 && (is_device(words[1]) || words[1].starts_with("HCA-")))
    return {std::string(words[0]), device_with_port(words[1], number)};
  return {std::string(node), number};
}

// ibdiagnet has "gpu7/mlx5_0/P1", "leaf1/U1/P5", or "S<guid>/N<guid>/P5" for a node without a name.
PortName of_path(std::string_view path, std::string number) {
  if (const std::size_t at = path.rfind("/P"); at < path.size() && index_of(path.substr(at + 2))) {
    number = path.substr(at + 2);
    path = path.substr(0, at);
  }
  if (path.starts_with("MF0;")) return described(path, number);
  const std::string_view host = path.substr(0, path.find('/'));
  const std::string_view unit = path.substr(std::min(path.size(), host.size() + 1));
  if (host.size() == 17 && unit.size() == 17 && unit[0] == 'N')
    return {guid_name(unit.substr(1)), number};
  return {std::string(host),
          is_device(unit) ? device_with_port(unit, number) : fmt::format("{}/P{}", unit, number)};
}

}  // namespace

double infiniband_lane_rate(std::string_view text) {
  // The name, the signalling rate as printed, and the rate of the data.
  constexpr std::array<std::tuple<std::string_view, std::string_view, double>, 9> kLaneRates{
      {{"SDR", "2.5 Gbps", 2e9},
       {"DDR", "5.0 Gbps", 4e9},
       {"QDR", "10.0 Gbps", 8e9},
       {"FDR10", "10.0 Gbps (FDR10)", 10e9},
       {"FDR", "14.0625 Gbps", 13.64e9},
       {"EDR", "25.78125 Gbps", 25e9},
       {"HDR", "53.125 Gbps", 50e9},
       {"NDR", "106.25 Gbps", 100e9},
       {"XDR", "212.5 Gbps", 200e9}}};
  for (const auto& [name, signalling, rate] : kLaneRates) {
    if (text == name || text == signalling) return rate;
  }
  return 0;
}

void put_infiniband_width(Snapshot& snapshot, double lanes) {
  snapshot.put(known_metric("width"), lanes);
  if (lanes == 1) snapshot.put_warning("width", std::string(kOneLane));
}

PortName Fabric::name_of(const FabricPort& port) {
  if (!port.path.empty()) return of_path(port.path, port.number);
  // The tools that list links give only the LID of the far end.
  const std::string lid = lid_name(port.lid);
  const std::string id = lid.empty() ? guid_name(port.guid) : lid;
  const PortName name = described(port.node, port.number);
  const bool is_unique =
      !name.host.empty() &&
      (id.empty() || owners_.emplace(id[0] + name.whole(), id).first->second == id);
  return is_unique ? name : PortName{id, id.empty() ? "" : port.number};
}

MapRow Fabric::row_of(const FabricPort& port) {
  MapRow row{.port = name_of(port)};
  std::string unit = "U1";
  if (const auto adapter = match(port.node, "HCA-{unit}"))
    unit = fmt::format("U{}", (*adapter)["unit"]);
  row.other_names = {{lid_name(port.lid), port.number},
                     {guid_name(port.guid), port.number},
                     {row.port.host, fmt::format("{}/P{}", unit, port.number)}};
  return row;
}

bool Fabric::add_link(const FabricPort& port, const Match& line) {
  const std::string_view cable = line["cable"];
  const MetricInfo up = known_metric(kListedState);
  if (has(cable, "Down/") || (cable.empty() && line["rate"].empty())) {
    // Another file may show that the port had a link, so PortSet decides whether it is unused.
    if (const PortName name = name_of(port); !name.device.empty()) {
      scan_.surroundings.set_line_port(name);
      scan_.snapshot.put(up, 0);
      scan_.snapshot.end();
    }
    return true;
  }
  const auto link = cable.empty() ? line
                                  : match_start(cable,
                                                "({...}{lanes}X {rate...}/{...}==>{...} {peer_lid} "
                                                "{peer_number}[{...}\"{peer_node...}\"");
  if (!link) return false;
  std::string_view rate = (*link)["rate"];
  const std::string_view state = cable.empty() ? "up" : rate.substr(rate.rfind(' ') + 1);
  rate = trimmed(rate.substr(0, cable.empty() ? rate.find(' ') : rate.rfind(' ')));
  MapRow near = row_of(port), far = row_of({.node = std::string((*link)["peer_node"]),
                                            .lid = std::string((*link)["peer_lid"]),
                                            .number = std::string((*link)["peer_number"])});
  if (near.port.device.empty()) return false;
  Snapshot& snapshot = scan_.snapshot;
  scan_.surroundings.set_line_port(near.port);
  const double lanes = number_of((*link)["lanes"]).value_or(0);
  snapshot.put(up, reading_of(up, state).value_or(0));
  snapshot.put(known_metric("bits_per_second"), lanes * infiniband_lane_rate(rate));
  put_infiniband_width(snapshot, lanes);
  for (std::string_view rest = link->rest; const auto could = match(rest, "Could be ");) {
    rest = could->rest;
    const std::string_view best =
        trimmed(rest.substr(0, std::min(rest.find_first_of("()"), rest.find("Could"))));
    snapshot.put_warning(
        best.ends_with('X') ? "width" : "speed",
        fmt::format("the link runs at {:g}X {}, and both ends can do {}", lanes, rate, best));
  }
  snapshot.end();
  near.peer = far.port;
  scan_.add_to_map(std::move(near));
  if (!far.port.device.empty()) scan_.add_to_map(std::move(far));
  return true;
}

}  // namespace ringfault::readers
