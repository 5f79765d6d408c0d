#include "ringfault/link/readers/scan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::readers {
namespace {

// The setting whose key is the file's path, its name or a folder that it is in. Null without one.
template <class Value>
const std::pair<const std::string, Value>* setting_for(
    const std::filesystem::path& path, const std::map<std::string, Value>& settings) {
  const std::filesystem::path file = path.lexically_normal();
  for (const auto& setting : settings) {
    const std::filesystem::path key = std::filesystem::path(setting.first).lexically_normal();
    if (key == file || key == file.filename() || file.string().starts_with((key / "").string()))
      return &setting;
  }
  return nullptr;
}

std::string zone_for(const std::filesystem::path& path, const ReadOptions& options) {
  const auto* setting = setting_for(path, options.time_zones);
  return setting != nullptr ? setting->second : options.time_zone;
}

// Two rows with different values at one time are of several ports, hosts or directions. Keeping
// either row would lose the other.
void refuse_conflicts(const PortBuilder& port) {
  for (const auto& [key, track] : port.tracks) {
    const auto conflict = track.tabled ? track.series.conflict() : std::nullopt;
    if (!conflict) continue;
    throw InputError(fmt::format(
        "'{}' of {} is both {} and {} at the {} {}; tell such rows apart by columns named host, "
        "port or lane, or by finer times",
        track.meaning.spelled(), port.name.whole(), conflict->first.value, conflict->second.value,
        port.by_step ? "step" : "time", conflict->first.time));
  }
}

}  // namespace

Scan::Scan(const std::filesystem::path& path, const ReadOptions& options)
    : file(path.string()),
      calendar(zone_for(path, options)),
      surroundings(path, calendar),
      snapshot(*this),
      options_(options) {
  timing.since = options.since.value_or(timing.since);
  timing.until = options.until.value_or(timing.until);
  if (const auto* zone = setting_for(path, options.time_zones)) matched.push_back(zone->first);
  if (const auto* offset = setting_for(path, options.clock_offsets)) {
    matched.push_back(offset->first);
    timing.offset = offset->second;
    timed_by_offset_ = true;
  }
}

PortBuilder& Scan::port(const PortName& name) {
  PortName full = name;
  if (full.device.empty()) full = surroundings.port();
  if (!name.host.empty()) full.host = name.host;
  if (full.host.empty()) full.host = surroundings.host();
  return port_named(full);
}

PortBuilder& Scan::port_named(PortName full) {
  const FileHints& hints = surroundings.hints();
  const bool named = !full.device.empty();
  if (!named) full.device = hints.stem;
  PortBuilder*& builder = by_name_[full.whole()];
  if (builder != nullptr) return *builder;
  if (ports.size() == kMostPorts)
    throw InputError("has more ports than the limit of " + with_commas(kMostPorts));
  builder =
      &ports.emplace_back(PortBuilder{full, named, hints.folder, hints.machine, {file}, timing});
  builder->timing.offset += offset_of(full.host);
  return *builder;
}

double Scan::offset_of(const std::string& host) {
  const auto offset = options_.clock_offsets.find(host);
  if (offset == options_.clock_offsets.end()) return 0;
  matched.push_back(host);
  return offset->second;
}

void Scan::add_event(Event event) {
  constexpr std::size_t kMostEvents = 100'000;
  if (event.time) *event.time += timing.offset + offset_of(event.host);
  if (event.time && !timing.keeps(Clock::utc, *event.time)) return;
  if (events.size() == kMostEvents)
    return pass_over("there are more events than the limit of " + with_commas(kMostEvents));
  event.file = file;
  events.push_back(std::move(event));
}

bool Scan::is_cut_off(const Track& track, double value) {
  if (source->ended() || !track.meaning.counts() ||
      !(value * track.meaning.scale < track.series.last()))
    return false;
  pass_over("the last line has no end, and its count seems cut off");
  return true;
}

void Scan::pass_over(const std::string& cause) {
  if (passed_over_count_++ == 0) passed_over = fmt::format("line {}: {}", source->line(), cause);
}

void Scan::used(std::string_view format) {
  if (std::ranges::find(formats, format) == formats.end()) formats.emplace_back(format);
}

void Scan::finish() {
  snapshot.end();
  for (const PortBuilder& port : ports) refuse_conflicts(port);
  if (passed_over_count_ > 1)
    passed_over += fmt::format(" (and {} more)", with_commas(passed_over_count_ - 1));
  if (surroundings.assumed_midnight() && !ports.empty())
    notes.push_back("a file that has only a date in its name is taken to be of midnight");
  for (Run& run : std::move(steps).finish(file, timing, notes)) {
    if (timed_by_offset_)
      lay_end_to_end(run, {timing.offset < 5e8 ? Clock::relative : Clock::utc, timing.offset});
    runs.push_back(std::move(run));
  }
  // Ports that were read together need only one list of times.
  for (std::size_t i = 1; i < ports.size(); ++i) {
    if (*ports[i].times != *ports[i - 1].times) {
      ports[i].times->shrink_to_fit();
      continue;
    }
    ports[i].times = ports[i - 1].times;
    for (auto& [key, track] : ports[i].tracks) track.series.share_times(ports[i].times);
  }
}

}  // namespace ringfault::readers
