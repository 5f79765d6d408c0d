#include "ringfault/link/readers/input/zones.hpp"

#include <array>

#include "ringfault/core/error.hpp"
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

// Takes "+02:00", "-0530" or "+2" off the front of the text.
std::optional<cctz::seconds> take_offset(std::string_view& text) {
  if (!text.starts_with('+') && !text.starts_with('-')) return std::nullopt;
  std::string offset(text.substr(0, text.find_first_not_of("0123456789:", 1)));
  if (offset.ends_with(':')) offset.pop_back();
  const std::size_t length = offset.size();
  if (length == 2) offset.insert(1, "0");
  // The start of 1970 at that offset lies as far before the epoch as the zone is east of UTC.
  cctz::time_point<cctz::seconds> start;
  if (!cctz::parse("%Ez", offset, cctz::utc_time_zone(), &start) ||
      std::chrono::abs(start.time_since_epoch()) > std::chrono::hours(14))
    return std::nullopt;
  text.remove_prefix(length);
  return -start.time_since_epoch();
}

}  // namespace

std::optional<cctz::seconds> take_zone(std::string_view& text) {
  std::size_t end = 0;
  while (end < text.size() && is_letter(text[end])) ++end;
  if (end == 0) return take_offset(text);
  for (const auto& [hours, names] : kZoneHours) {
    if (!is_one_of(text.substr(0, end), names)) continue;
    text.remove_prefix(end);
    const auto offset = hours == 0 && end == 3 ? take_offset(text) : std::nullopt;
    return offset.value_or(std::chrono::hours(hours));
  }
  return std::nullopt;
}

cctz::time_zone zone_named(const std::string& name) {
  std::string_view rest = name;
  cctz::time_zone zone = cctz::fixed_time_zone(take_zone(rest).value_or(cctz::seconds(0)));
  if (rest.empty()) return zone;
  // cctz would open any path.
  const bool is_path = name.starts_with('/') || name.find_first_of(".:") != std::string::npos;
  if (is_path || !cctz::load_time_zone(name, &zone)) {
    throw InputError(
        "'" + name +
        "' is no time zone that this machine knows; write it like UTC, +02:00 or Europe/Berlin");
  }
  return zone;
}

}  // namespace ringfault::readers
