#include <fmt/core.h>

#include <set>

#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/rules.hpp"
#include "ringfault/link/readers/input/tokens.hpp"
#include "ringfault/link/readers/places.hpp"

// Hosts of one cluster are built alike, so a device that is slower than its namesakes on most
// other hosts has trained down. A collective then runs at the pace of that rank.
namespace ringfault::doctor {
namespace {

using Ports = std::vector<PortDiagnosis*>;

double speed_in_files(const PortDiagnosis* port) {
  return port->port->bits_per_second.value_or(0);
}

// InfiniBand's switches number their ports.
bool is_switch_port(std::string_view device) {
  return readers::index_of(device) || readers::is_ethernet_switch_port(device);
}

bool carries_ranks(const PortDiagnosis* port) {
  return !port->port->ranks.empty() || port->port->peer_has_ranks;
}

// Keeps the ports that are slower than the one at this place in the order of speed, and returns
// that speed.
double keep_slow_ones(Ports& ports, std::size_t place) {
  std::ranges::stable_sort(ports, {}, speed_in_files);
  const double usual = speed_in_files(ports[place]);
  // Tools round a speed differently, as in 40G and 32G for InfiniBand's QDR.
  std::erase_if(ports, [&](const auto* port) { return speed_in_files(port) >= 0.76 * usual; });
  return usual;
}

// `ports` are hosts' devices of one name, and the switch ports that stand in for such devices.
void judge_namesakes(const std::string& device, Ports& ports) {
  // If the map places the ranks, a switch port that leads to none may serve storage.
  if (std::ranges::any_of(ports, carries_ranks)) {
    std::erase_if(ports, [&](const auto* port) {
      return port->port->device != device && !carries_ranks(port);
    });
  }
  // Ports that carry ranks should all be alike, so half of them can be the slow ones.
  const double usual = keep_slow_ones(
      ports, (ports.size() - (std::ranges::all_of(ports, carries_ranks) ? 0 : 1)) / 2);
  for (PortDiagnosis* port : ports) {
    const std::string namesake = port->port->device == device ? device : "the link to " + device;
    port->add({carries_ranks(port) ? Verdict::bad : Verdict::watch, "speed",
               fmt::format("the link runs at {:g}G, where {} of most other hosts has {:g}G",
                           speed_in_files(port) / 1e9, namesake, usual / 1e9)});
  }
}

// A switch also serves storage, management and other switches, at speeds of their own. So a port
// that is only slower than its neighbours gets a note, and no finding.
void tell_of_slow_neighbours(Ports& ports, std::vector<std::string>& notes) {
  const double usual = keep_slow_ones(ports, ports.size() / 4);
  std::vector<std::string> names;
  for (const PortDiagnosis* port : ports) {
    if (!port->has("speed") && !port->has("width"))
      names.push_back(fmt::format("{} ({:g}G)", port->port->name, speed_in_files(port) / 1e9));
  }
  if (names.empty()) return;
  notes.push_back(
      fmt::format("most ports of the switch run at {0:g}G or more, but not {1}; if all should, "
                  "give --speed {0:g}G",
                  usual / 1e9, listed(names)));
}

}  // namespace

void judge_speeds(const Settings& settings, Diagnosis& diagnosis) {
  std::map<std::string, Ports> by_device, by_switch;
  std::set<std::string_view> with_speed;
  for (const PortDiagnosis& judged : diagnosis.ports) {
    if (judged.port->bits_per_second) with_speed.insert(judged.port->name);
  }
  for (PortDiagnosis& judged : diagnosis.ports) {
    const readers::Port& port = *judged.port;
    if (!port.bits_per_second || port.up == false) continue;
    // The name of a switch's port says nothing of its use.
    if (!is_switch_port(port.device) || !port.ranks.empty())
      by_device[port.device].push_back(&judged);
    if (!is_switch_port(port.device) || with_speed.contains(port.peer)) continue;
    by_switch[port.host].push_back(&judged);
    // Both ends of a link have one speed, so the switch's port stands in for the host's.
    const std::string far = readers::PortName::of(port.peer).device;
    if (!far.empty() && !is_switch_port(far)) by_device[far].push_back(&judged);
  }
  for (auto& [device, ports] : by_device) judge_namesakes(device, ports);
  if (settings.bits_per_second) return;
  for (auto& [host, ports] : by_switch) tell_of_slow_neighbours(ports, diagnosis.notes);
}

}  // namespace ringfault::doctor
