#include "ringfault/core/units.hpp"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

using Units = std::initializer_list<std::pair<std::string_view, double>>;

std::optional<double> parse_quantity(std::string_view text, Units units) {
  text = trimmed(text);
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  const std::string unit = lowercase(trimmed(text.substr(rest - text.data())));
  for (const auto& [name, factor] : units) {
    const double value = number * factor;
    if (unit == name && value >= 0 && value < 0x1p62) return value;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::int64_t> parse_size(std::string_view text) {
  const auto bytes = parse_quantity(text, {{"b", 1},
                                           {"kb", 1e3},
                                           {"mb", 1e6},
                                           {"gb", 1e9},
                                           {"tb", 1e12},
                                           {"kib", 0x1p10},
                                           {"mib", 0x1p20},
                                           {"gib", 0x1p30},
                                           {"tib", 0x1p40}});
  return bytes ? std::optional<std::int64_t>(std::llround(*bytes)) : std::nullopt;
}

std::optional<Duration> parse_duration(std::string_view text) {
  const auto seconds = parse_quantity(text, {{"ns", 1e-9},
                                             {"us", 1e-6},
                                             {"\u00B5s", 1e-6},
                                             {"\u03BCs", 1e-6},
                                             {"ms", 1e-3},
                                             {"s", 1},
                                             {"m", 60},
                                             {"min", 60},
                                             {"h", 3600},
                                             {"d", 86400}});
  return seconds ? std::optional(Duration(*seconds)) : std::nullopt;
}

std::optional<double> parse_rate(std::string_view text) {
  text = trimmed(text);
  // A capital B means bytes, so "GBPS" could be either.
  if (text.ends_with("BPS")) return std::nullopt;
  const std::string lower = lowercase(text);
  if (lower.ends_with("ps") || lower.ends_with("/s")) {
    text.remove_suffix(2);
    if (text.ends_with('B')) return parse_size(text);
  } else if (!lower.ends_with('g') && !lower.ends_with('t')) {
    return std::nullopt;
  }
  if (lowercase(text).ends_with("bit")) text.remove_suffix(2);
  const auto bits = parse_quantity(
      text,
      {{"b", 1}, {"kb", 1e3}, {"mb", 1e6}, {"gb", 1e9}, {"tb", 1e12}, {"g", 1e9}, {"t", 1e12}});
  return bits ? std::optional(*bits / 8) : std::nullopt;
}

std::string format_size(double bytes) {
  constexpr std::array kNames{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kNames.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kNames[unit]);
}

std::string format_duration(Duration duration) {
  const double seconds = duration.count();
  if (seconds > 0 && seconds < 1e-3) return fmt::format("{:.3g} us", seconds * 1e6);
  if (seconds < 1) return fmt::format("{:.1f} ms", seconds * 1e3);
  if (seconds < 120) return fmt::format("{:.1f} s", seconds);
  if (seconds < 7200) return fmt::format("{:.0f} min", seconds / 60);
  if (seconds < 4e5) return fmt::format("{:.1f} h", seconds / 3600);
  if (seconds < 1e8) return fmt::format("{:.0f} days", seconds / 86400);
  return fmt::format("{:.3g} years", seconds / Duration(std::chrono::years(1)).count());
}

}  // namespace ringfault
