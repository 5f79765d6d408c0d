#include "ringfault/link/readers/scan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::readers {
namespace {

// By its path, its name or a folder that it is in.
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

bool is_traffic(const MetricInfo& meaning) {
  return meaning.subject.quantity == Quantity::counter &&
         meaning.subject.counter >= Counter::rx_bytes &&
         meaning.subject.counter <= Counter::tx_packets;
}

// Such rows are of several ports, hosts or directions, and keeping either would lose the other.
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
    : file(path.string()), calendar(zone_for(path, options)), options_(options) {
  Calendar of_name = calendar;
  hints_ = FileHints::of(path, of_name);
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
  if (full.device.empty()) full = surrounding_port();
  if (!name.host.empty()) full.host = name.host;
  if (full.host.empty()) full.host = context_.host;
  const bool named = !full.device.empty();
  if (!named) full.device = hints_.stem;
  PortBuilder*& draft = by_name_[full.whole()];
  if (draft != nullptr) return *draft;
  if (ports.size() == kMostPorts)
    throw InputError("has more ports than the limit of " + with_commas(kMostPorts));
  draft =
      &ports.emplace_back(PortBuilder{full, named, hints_.folder, hints_.machine, {file}, timing});
  if (const auto offset = options_.clock_offsets.find(full.host);
      offset != options_.clock_offsets.end()) {
    draft->timing.offset += offset->second;
    matched.push_back(full.host);
  }
  return *draft;
}

PortName Scan::surrounding_port() const {
  PortName name = context_;
  if (name.device.empty()) name.device = hints_.port.device;
  if (name.host.empty() && name.device == hints_.port.device) name.host = hints_.port.host;
  return name;
}

Stamp Scan::surrounding_time() {
  if (line_stamp_) return *line_stamp_;
  if (context_stamp_) return *context_stamp_;
  used_file_time_ = hints_.time.has_value();
  return hints_.time ? Stamp{Clock::utc, hints_.time->time} : Stamp{};
}

void Scan::set_device(std::string_view device) {
  context_.device = PortName::of(device).device;
}

void Scan::set_line(std::string_view prefix, std::optional<Stamp> stamp, std::string device) {
  line_prefix_ = prefix;
  line_stamp_ = stamp;
  line_device_ = std::move(device);
}

bool Scan::is_cut_off(const Track& track, double value) {
  if (source->ended() || !track.meaning.counts() ||
      !(value * track.meaning.scale < track.series.last()))
    return false;
  pass_over("the last line has no end, and its count seems cut off");
  return true;
}

Scan::Place Scan::place() {
  Place place{surrounding_port(), heading_, surrounding_time()};
  const Words words = parts_of(line_prefix_, ": \t[]");
  for (const std::string_view word : words.size() <= 3 ? words : Words()) {
    if (is_device(word)) {
      place.port.device = PortName::of(word).device;
    } else if (const auto stamp = calendar.of_number(number_of(word).value_or(0));
               stamp && stamp->clock == Clock::utc) {
      place.stamp = *stamp;
    } else if (has(word, "/") || word.ends_with(".txt") || word.ends_with(".log") ||
               word.ends_with(".json")) {
      const FileHints hints = FileHints::of(word, calendar);
      place.port = hints.port;
      place.stem = hints.stem;
      if (hints.time) place.stamp = {Clock::utc, hints.time->time};
    } else if (is_letter(word[0])) {
      place.port.host = word;
    }
  }
  if (!line_device_.empty()) place.port.device = line_device_;
  return place;
}

void Scan::enter_place() {
  Place here = place();
  if (here != place_) end_snapshot();
  place_ = std::move(here);
}

void Scan::put(const MetricInfo& meaning, double value) {
  enter_place();
  const auto same = std::ranges::find_if(values_, [&](const auto& other) {
    return other.first.subject == meaning.subject && other.first.choice == meaning.choice;
  });
  if (same != values_.end()) {
    // Drivers repeat these names for each queue, and modules say twice what they are.
    if (same != values_.begin() && is_traffic(meaning)) return;
    if (meaning.subject.quantity == Quantity::optical) return;
    end_snapshot();
  }
  values_.emplace_back(meaning, value);
}

void Scan::put_text(const char* key, std::string_view text) {
  if (says_unknown(text) && std::string_view(key) != "fec") return;
  enter_place();
  if (texts_.contains(key)) end_snapshot();
  texts_[key] = text.substr(0, 200);
}

void Scan::put_unknown(std::string_view name, std::string_view count) {
  Warnings found;
  warn_of_unknown(found, name, number_of(count));
  if (found.empty()) return;
  enter_place();
  warnings_.merge(found);
}

void Scan::put_warning(std::string_view rule, std::string text) {
  enter_place();
  warnings_[{std::string(rule), ""}] = std::move(text);
}

void Scan::end_snapshot() {
  Warnings warnings = std::exchange(warnings_, {});
  const auto values = std::exchange(values_, {});
  const auto texts = std::exchange(texts_, {});
  const bool telling = !warnings.empty() || std::ranges::any_of(values, [](const auto& value) {
    return value.first.is_telling();
  });
  PortName name = place_.port;
  const bool named = !name.device.empty();
  if (!telling && (!named || (values.empty() && texts.empty()))) return;
  if (!named) {
    name.device = place_.stem.empty() ? hints_.stem : place_.stem;
    int number = 1;
    for (const auto& [meaning, value] : values)
      number = std::max(
          number,
          ++unnamed_[fmt::format("{} {} {}", name.whole(), place_.stamp.time, meaning.spelled())]);
    if (number == 2)
      notes.push_back(file +
                      ": has several outputs without a port's name or a time, so each counts as a "
                      "port of its own");
    if (number > 1) name.device += fmt::format("#{}", number);
  }
  Stamp stamp = place_.stamp;
  for (const auto& [meaning, value] : values) {
    if (stamp.clock == Clock::none && meaning.subject.quantity == Quantity::seconds_since_clear &&
        value >= 0)
      stamp = {Clock::since_clear, value * meaning.scale};
  }
  // The port's name is settled, whatever the context has become.
  const PortName context = std::exchange(context_, {});
  PortBuilder& draft = port(name);
  context_ = context;
  draft.named = named;
  for (const auto& [meaning, value] : values)
    draft.track(meaning, stamp.clock).add(stamp.time, value);
  for (const auto& [key, text] : texts) draft.texts[key] = text;
  for (auto& [key, text] : warnings) draft.warnings[key] = std::move(text);
}

void Scan::pass_over(const std::string& cause) {
  if (passed_over_count_++ == 0) passed_over = fmt::format("line {}: {}", source->line(), cause);
}

void Scan::used(std::string_view format) {
  if (std::ranges::find(formats, format) == formats.end()) formats.emplace_back(format);
}

void Scan::finish() {
  end_snapshot();
  for (const PortBuilder& port : ports) refuse_conflicts(port);
  if (passed_over_count_ > 1)
    passed_over += fmt::format(" (and {} more)", with_commas(passed_over_count_ - 1));
  if (used_file_time_ && hints_.time && !hints_.time->has_time_of_day && !ports.empty())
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
