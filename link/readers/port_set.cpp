#include "ringfault/link/readers/port_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/scan.hpp"

namespace ringfault::readers {
namespace {

// Empty unless the port is known by nothing else, and its readings have times to tell them apart.
std::string module_of(const PortBuilder& port) {
  const auto part = port.texts.find("part"), serial = port.texts.find("serial");
  const bool timed = !port.tracks.empty() && port.tracks.begin()->first.clock != Clock::none;
  if (port.named || !timed || part == port.texts.end() || serial == port.texts.end()) return "";
  return part->second + " " + serial->second;
}

void put_on_clock(PortBuilder& port, const Run* run) {
  auto tracks = std::exchange(port.tracks, {});
  port.times = std::make_shared<Series::Times>();
  for (auto& [key, track] : tracks) {
    if (key.clock != Clock::relative) {
      port.tracks.emplace(key, std::move(track));
      continue;
    }
    Track& timed = port.track(track.meaning, run != nullptr ? run->clock : Clock::none);
    timed.tabled = true;
    std::size_t next = 0;
    for (const auto& [step, value] : track.series.readings()) {
      std::optional<double> time = 0;
      if (run != nullptr) {
        const auto number = static_cast<std::int64_t>(step);
        while (next + 1 < run->steps.size() && run->steps[next].step < number) ++next;
        time = run->steps[next].step == number ? run->steps[next].end_time : std::nullopt;
      }
      if (time) timed.series.add(*time, value);
    }
  }
}

const Run* run_with_clock(std::vector<Run>& runs) {
  for (Run& run : runs) {
    lay_end_to_end(run, {Clock::relative, 0});
    if (run.clock != Clock::none) return &run;
  }
  return nullptr;
}

bool is_listed_state(const PortBuilder::Key& key) {
  return key.subject.quantity == Quantity::up && key.choice == known_metric(kListedState).choice;
}

// A switch that has died is missing from a list of the fabric's links, and so are its hosts. But
// the later list may also be of a part of the fabric only, so this is no finding.
void tell_of_vanished(const std::deque<PortBuilder>& ports, std::vector<std::string>& notes) {
  std::vector<std::pair<const PortBuilder*, Reading>> latest;
  double end = 0;
  for (const PortBuilder& port : ports) {
    for (const auto& [key, track] : port.tracks) {
      if (!is_listed_state(key) || key.clock == Clock::none || track.series.empty()) continue;
      latest.emplace_back(&port, track.series.readings().back());
      end = std::max(end, latest.back().second.time);
    }
  }
  std::vector<std::string> names;
  for (const auto& [port, reading] : latest) {
    if (reading.value > 0 && reading.time < end) names.push_back(port->name.whole());
  }
  if (!names.empty())
    notes.push_back("the latest list of links lacks " + listed(names) +
                    ", which had a link before; their switch or host may be down");
}

// A list of a fabric's links shows a port without a cable as down. That state counts only if the
// map or some file shows the port with a link. Returns true if nothing else is known of an unused
// port.
bool forget_state_if_unused(PortBuilder& port, std::vector<std::string>& notes) {
  const auto is_listed = [](const auto& entry) { return is_listed_state(entry.first); };
  bool had_link = port.is_in_map;
  for (const auto& [key, track] : port.tracks) {
    const Quantity quantity = key.subject.quantity;
    if (track.series.empty() || (quantity != Quantity::up && quantity != Quantity::width)) continue;
    const std::vector<Reading> readings = track.series.readings();
    had_link |= std::ranges::max(readings, {}, &Reading::value).value > 0;
    // Without times, the order of the files may be wrong, and then the link went down.
    if (key.clock == Clock::none && readings.front().value == 0 && readings.back().value > 0) {
      notes.push_back(port.name.whole() +
                      " is down in one reading and up in a later one. If the link went down "
                      "instead, put the times in the files' names");
    }
  }
  if (had_link || std::erase_if(port.tracks, is_listed) == 0) return false;
  notes.emplace_back("ports that have no link in any file are taken to be unused");
  return port.tracks.empty() && port.warnings.empty();
}

bool counts_errors(const PortBuilder& port) {
  return std::ranges::any_of(port.tracks, [](const auto& entry) {
    const Track& track = entry.second;
    const Counter counter = track.meaning.subject.counter;
    return track.meaning.subject.quantity == Quantity::counter &&
           counter <= Counter::link_recoveries && counter != Counter::line_errors &&
           track.series.last() > 0;
  });
}

// A switch's management port carries no training traffic, and drops much that is not for the
// switch. It is told by the switch ports of its host, or without a host by those in its file.
void leave_out_management_ports(std::deque<PortBuilder>& ports, std::vector<std::string>& notes) {
  const auto machine_of = [](const PortBuilder& port) {
    return port.name.host.empty() ? port.files.front() : port.name.host;
  };
  std::set<std::string> switches;
  for (const PortBuilder& port : ports) {
    if (is_ethernet_switch_port(port.name.device)) switches.insert(machine_of(port));
  }
  std::vector<std::string> names;
  std::erase_if(ports, [&](const PortBuilder& port) {
    // One file may have both ends of a cable, and hosts have an eth0 too.
    const bool is_tabled =
        std::ranges::any_of(port.tracks, [](const auto& entry) { return entry.second.tabled; });
    const bool may_be_a_hosts = port.name.device.starts_with('e') &&
                                (counts_errors(port) || (port.name.host.empty() && is_tabled));
    if (!is_management_name(port.name.device) || port.is_in_map || may_be_a_hosts ||
        !switches.contains(machine_of(port)))
      return false;
    names.push_back(port.name.whole());
    return true;
  });
  if (!names.empty()) notes.push_back("switches' management ports are left out: " + listed(names));
}

void tell_resets(Evidence& evidence) {
  std::vector<std::string> timed, untimed;
  for (const Port& port : evidence.ports) {
    for (const Count& count : port.counts) {
      std::vector<std::string>& names = count.clock() == Clock::none ? untimed : timed;
      if (count.resets > 0 && (names.empty() || names.back() != port.name))
        names.push_back(port.name);
    }
  }
  if (!timed.empty())
    evidence.notes.push_back("counters of " + listed(timed) +
                             " were reset between the readings, so their rise is a lower bound");
  if (!untimed.empty())
    evidence.notes.push_back("counts of " + listed(untimed) +
                             " fall between readings without a time: they were reset, or the files "
                             "are out of order. The highest is judged, as a lifetime total");
}

}  // namespace

PortBuilder* PortSet::same_as(const PortBuilder& port) {
  const std::vector<PortBuilder*>& namesakes =
      by_name_[{port.name.host, unabbreviated(port.name.device)}];
  for (PortBuilder* other : namesakes) {
    if (!port.name.host.empty() || (other->folder == port.folder && other->machine == port.machine))
      return other;
  }
  // Every host has an eth0, and every switch an Ethernet0.
  if (namesakes.size() == 1) {
    PortBuilder& other = *namesakes[0];
    const std::string& machine = other.machine.empty() ? other.guessed_machine : other.machine;
    if ((machine.empty() || port.machine.empty() || machine == port.machine) &&
        !other.clashes_with(port)) {
      other.guessed = true;
      if (machine.empty()) other.guessed_machine = port.machine;
      return &other;
    }
  }
  const auto found = by_module_.find(module_of(port));
  return found != by_module_.end() && !found->second->clashes_with(port) ? found->second : nullptr;
}

void PortSet::add(PortBuilder&& port) {
  if (PortBuilder* same = same_as(port)) return same->absorb(std::move(port));
  if (ports_.size() == kMostPorts)
    throw InputError("brings the ports above the limit of " + with_commas(kMostPorts));
  PortBuilder& kept = ports_.emplace_back(std::move(port));
  by_name_[{kept.name.host, unabbreviated(kept.name.device)}].push_back(&kept);
  if (const std::string module = module_of(kept); !module.empty())
    by_module_.emplace(module, &kept);
}

void PortSet::tell_apart(std::vector<std::string>& notes) {
  std::vector<std::string> shared;
  for (auto& [name, namesakes] : by_name_) {
    // Beside an RDMA device's second port, its first has a number too.
    const auto second = by_name_.find({name.host, name.device + "/2"});
    for (PortBuilder* port : namesakes) {
      if (second != by_name_.end() && !second->second.empty()) port->name.device += "/1";
      if (namesakes.size() == 1) continue;
      const bool by_folder = port->machine.empty() || std::ranges::count(namesakes, port->machine,
                                                                         &PortBuilder::machine) > 1;
      port->name.host =
          by_folder ? std::filesystem::path(port->folder).filename().string() : port->machine;
    }
    if (namesakes.size() > 1) shared.push_back(name.device);
  }
  if (!shared.empty()) {
    notes.push_back(fmt::format(
        "several files have {} and name no host, so each counts as another machine; for snapshots "
        "of one, give the files one name and their times, as in leaf1-2026-03-01T1400.txt",
        listed(shared)));
  }
  std::map<std::string, int> uses;
  for (PortBuilder& port : ports_) {
    if (const int use = ++uses[port.name.whole()]; use > 1)
      port.name.device += fmt::format(" ({})", use);
  }
}

void PortSet::finish(Evidence& evidence) && {
  tell_apart(evidence.notes);
  leave_out_management_ports(ports_, evidence.notes);
  tell_of_vanished(ports_, evidence.notes);
  evidence.ports.reserve(ports_.size());
  for (; !ports_.empty(); ports_.pop_front()) {
    PortBuilder& port = ports_.front();
    if (forget_state_if_unused(port, evidence.notes)) continue;
    if (port.by_step) put_on_clock(port, run_with_clock(evidence.runs));
    if (port.guessed)
      evidence.notes.push_back(listed(port.files) +
                               " name no host, and are taken to be of one machine");
    evidence.ports.push_back(std::move(port).finish(evidence.notes));
  }
  tell_resets(evidence);
}

}  // namespace ringfault::readers
