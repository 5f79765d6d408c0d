#include "ringfault/link/readers/snapshot.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/link/readers/scan.hpp"

namespace ringfault::readers {
namespace {

bool is_traffic(const MetricInfo& meaning) {
  return meaning.subject.quantity == Quantity::counter &&
         meaning.subject.counter >= Counter::rx_bytes &&
         meaning.subject.counter <= Counter::tx_packets;
}

}  // namespace

void Snapshot::enter_place() {
  Place here = scan_.surroundings.place();
  if (here != place_) end();
  place_ = std::move(here);
}

void Snapshot::keep_port() {
  enter_place();
  keeps_port_ = true;
}

void Snapshot::put(const MetricInfo& meaning, double value, Repeat repeat) {
  enter_place();
  const auto same = std::ranges::find_if(values_, [&](const auto& other) {
    return other.first.subject == meaning.subject && other.first.choice == meaning.choice;
  });
  if (same != values_.end() && repeat != Repeat::new_reading) {
    const bool low_is_worse = meaning.subject.quantity == Quantity::up || meaning.is_power();
    const bool is_worse = low_is_worse ? value < same->second : value > same->second;
    if (repeat == Repeat::sum || is_worse)
      same->second = repeat == Repeat::sum ? same->second + value : value;
    return;
  }
  if (same != values_.end()) {
    // Drivers repeat these names for each queue, and modules say twice what they are.
    if (same != values_.begin() && is_traffic(meaning)) return;
    if (meaning.subject.quantity == Quantity::optical) return;
    end();
  }
  values_.emplace_back(meaning, value);
}

void Snapshot::put_text(const char* key, std::string_view text) {
  if (says_unknown(text) && std::string_view(key) != "fec") return;
  enter_place();
  if (texts_.contains(key)) end();
  texts_[key] = text.substr(0, 200);
}

void Snapshot::put_unknown(std::string_view name, std::string_view count) {
  if (scan_.names().ignores(key_of(name))) return;
  Warnings found;
  warn_of_unknown(found, name, number_of(count));
  if (found.empty()) return;
  enter_place();
  warnings_.merge(found);
}

void Snapshot::put_warning(std::string_view rule, std::string text) {
  enter_place();
  warnings_[{std::string(rule), ""}] = std::move(text);
}

void Snapshot::end() {
  Warnings warnings = std::exchange(warnings_, {});
  const auto values = std::exchange(values_, {});
  const auto texts = std::exchange(texts_, {});
  const bool telling =
      std::exchange(keeps_port_, false) || !warnings.empty() ||
      std::ranges::any_of(values, [](const auto& value) { return value.first.is_telling(); });
  PortName name = place_.port;
  const bool named = !name.device.empty();
  if (!telling && (!named || (values.empty() && texts.empty()))) return;
  if (!named) {
    name.device = place_.stem.empty() ? scan_.surroundings.hints().stem : place_.stem;
    int number = 1;
    for (const auto& [meaning, value] : values)
      number = std::max(
          number,
          ++unnamed_[fmt::format("{} {} {}", name.whole(), place_.stamp.time, meaning.spelled())]);
    if (number == 2)
      scan_.notes.push_back(
          scan_.file +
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
  PortBuilder& builder = scan_.port_named(name);
  builder.named = named;
  for (const auto& [meaning, value] : values)
    builder.track(meaning, stamp.clock).add(stamp.time, value);
  for (const auto& [key, text] : texts) builder.texts[key] = text;
  for (auto& [key, text] : warnings) builder.warnings[key] = std::move(text);
}

}  // namespace ringfault::readers
