#include <array>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <filesystem>

#include "ringfault/core/error.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/link/readers/input/calendar.hpp"
#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {
namespace {

// CST, IST and BST each stand for several zones, so those times count as naming none.
constexpr std::array<std::pair<int, std::string_view>, 13> kZoneHours{{{0, "Z UTC GMT WET utc z"},
                                                                       {1, "CET WEST"},
                                                                       {2, "CEST EET"},
                                                                       {3, "EEST MSK"},
                                                                       {8, "HKT SGT"},
                                                                       {9, "JST KST"},
                                                                       {10, "AEST"},
                                                                       {11, "AEDT"},
                                                                       {-4, "EDT"},
                                                                       {-5, "EST CDT"},
                                                                       {-6, "MDT"},
                                                                       {-7, "MST PDT"},
                                                                       {-8, "PST"}}};

std::optional<double> take_offset(std::string_view& text) {
  if (!text.starts_with('+') && !text.starts_with('-')) return std::nullopt;
  std::string digits;
  std::size_t end = 1;
  for (; end < text.size() && (is_digit(text[end]) || (text[end] == ':' && end == 3)); ++end) {
    if (text[end] != ':') digits += text[end];
  }
  if (digits.empty() || digits.size() == 3 || digits.size() > 4) return std::nullopt;
  const int number = std::stoi(digits);
  const int minutes = digits.size() == 4 ? number / 100 * 60 + number % 100 : number * 60;
  if (minutes > 14 * 60) return std::nullopt;
  const double offset = (text[0] == '-' ? -60.0 : 60.0) * minutes;
  text.remove_prefix(end);
  return offset;
}

}  // namespace

std::optional<double> take_zone(std::string_view& text) {
  std::size_t end = 0;
  while (end < text.size() && is_letter(text[end])) ++end;
  if (end == 0) return take_offset(text);
  for (const auto& [hours, names] : kZoneHours) {
    if (!is_one_of(text.substr(0, end), names)) continue;
    text.remove_prefix(end);
    return hours == 0 && end == 3 ? take_offset(text).value_or(0) : 3600.0 * hours;
  }
  return std::nullopt;
}

Calendar::Calendar(std::string zone) : zone_(std::move(zone)) {
  std::string_view rest = zone_;
  const auto offset = take_zone(rest);
  if (rest.empty()) {
    fixed_offset_ = offset.value_or(0);
    return;
  }
  std::error_code missing;
  const std::filesystem::path folder = environment("TZDIR").value_or("/usr/share/zoneinfo");
  if (has(zone_, ".") || zone_.starts_with('/') || !is_regular_file(folder / zone_, missing)) {
    throw InputError(
        "'" + zone_ +
        "' is no time zone that this machine knows; write it like UTC, +02:00 or Europe/Berlin");
  }
}

// The C library has the zones' rules, but only for the zone in TZ.
double Calendar::offset_at(double time) {
  const auto [entry, fresh] = offsets_.try_emplace(std::llround(std::floor(time / 900)));
  if (!fresh) return entry->second;
  const auto before = environment("TZ");
  setenv("TZ", (":" + zone_).c_str(), 1);
  tzset();
  const std::time_t moment = entry->first * 900;
  std::tm local{};
  localtime_r(&moment, &local);
  before ? setenv("TZ", before->c_str(), 1) : unsetenv("TZ");
  tzset();
  return entry->second = static_cast<double>(local.tm_gmtoff);
}

double Calendar::from_local(double local) {
  assumed_utc_ = zone_.empty();
  if (fixed_offset_) return local - *fixed_offset_;
  const double early = local - offset_at(local - 86400), late = local - offset_at(local + 86400);
  const auto fits = [&](double time) { return time + offset_at(time) == local; };
  // The hour that comes twice in autumn is told by the time before.
  const bool use_late =
      fits(late) && (!fits(early) || std::abs(late - last_) < std::abs(early - last_));
  return last_ = use_late ? late : early;
}

}  // namespace ringfault::readers
