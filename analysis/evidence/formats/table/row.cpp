#include "ringfault/analysis/evidence/formats/table/row.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/analysis/evidence/reading.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/units.hpp"
#include "ringfault/core/words.hpp"

namespace ringfault::evidence {
namespace {

// 20260301, 202603011400 or 20260301140000.
std::optional<Stamp> compact_date(std::string_view cell, Calendar& calendar) {
  if ((cell.size() != 8 && cell.size() != 12 && cell.size() != 14) ||
      !std::ranges::all_of(cell, is_digit))
    return std::nullopt;
  std::string text(cell);
  if (text.size() > 8) text.insert(8, 1, 'T');
  const auto found = calendar.at_start(text);
  if (!found || found->end != text.size()) return std::nullopt;
  return Stamp{Clock::utc, found->time};
}

}  // namespace

void Row::pass_over(int column, const char* expected) {
  if (!says_unknown(cells[column]))
    scan.pass_over(fmt::format("'{}' in the column {} is no {}", cells[column].substr(0, 40),
                               columns.keys[column], expected));
}

std::string_view Row::plain(int column, bool counts) {
  const std::string_view cell = cells[column];
  // A table has semicolons where the comma is the decimal mark.
  const bool european = columns.separator == ';';
  if (std::ranges::none_of(
          cell, [&](char letter) { return letter == ',' || (letter == '.' && european); }))
    return cell;
  spelled_ = cell;
  const std::size_t comma = cell.rfind(','), point = cell.rfind('.');
  if (comma == std::string_view::npos) {
    std::ranges::replace(spelled_, '.', ',');
    return counts && parse_count(spelled_) ? std::string_view(spelled_) : cell;
  }
  if (point != std::string_view::npos && point > comma) {
    std::erase(spelled_, ',');
    return spelled_;
  }
  if (parse_count(cell) && !cell.starts_with('0') && !has(lowercase(cell), "e")) {
    if (counts) return cell;
    if (!european)
      throw InputError(
          fmt::format("in '{}' in the column {}, the comma could part thousands or decimals; write "
                      "it with a point",
                      cell, columns.keys[column]));
  }
  std::erase(spelled_, '.');
  std::ranges::replace(spelled_, ',', '.');
  return spelled_;
}

std::optional<double> Row::reading(int column, const Meaning& meaning) {
  if (cells[column].empty()) return std::nullopt;
  const auto value = reading_of(meaning, plain(column, meaning.counts()));
  if (!value) pass_over(column, meaning.counts() ? "whole count" : "reading");
  return value;
}

std::optional<double> Row::number(Role role) {
  if (!columns.has(role)) return std::nullopt;
  const auto value = number_of(plain(columns[role], false));
  if (!value) pass_over(columns[role], "number");
  return value;
}

std::optional<double> Row::seconds(Role in_seconds, Role in_milliseconds) {
  const Role role = columns.has(in_seconds) ? in_seconds : in_milliseconds;
  if (const std::string_view cell = (*this)[role]; !cell.empty() && is_letter(cell.back())) {
    if (const auto duration = parse_duration(plain(columns[role], false))) return duration->count();
  }
  return role == in_seconds ? number(role) : from_milliseconds(number(role));
}

std::optional<std::int64_t> Row::index(Role role, double most) {
  if (!columns.has(role)) return std::nullopt;
  const auto value = index_of(plain(columns[role], true), most);
  if (!value) pass_over(columns[role], "whole number in range");
  return value;
}

std::optional<Stamp> Row::stamp() {
  const std::string_view time = (*this)[Role::time], date = (*this)[Role::date];
  if (time == last_time_ && date.empty() && last_stamp_) return last_stamp_;
  const bool is_first = last_time_.empty();
  last_time_ = time;
  const int column = columns[Role::time];
  const bool is_clock = has(time, ":");
  const std::string& key = columns.keys[column];
  // The first row decides, for a count of seconds may come to look like a date.
  if (is_first)
    compact_dates_ = is_one_of(key, "time timestamp ts date day datetime date_time") &&
                     compact_date(time, scan.calendar);
  last_stamp_ =
      compact_dates_ && index_of(time)
          ? compact_date(time, scan.calendar)
          : scan.calendar.of_cell(is_clock && !date.empty() && time.find(':') < 3
                                      ? fmt::format("{} {}", date, time)
                                      : std::string(is_clock ? time : plain(column, false)));
  if (!last_stamp_) pass_over(column, "time with a date, nor a number of seconds");
  if (!last_stamp_ || last_stamp_->clock != Clock::relative) return last_stamp_;
  double& seconds = last_stamp_->time;
  if (is_first && seconds > 40'000 && seconds < 60'000 &&
      is_one_of(
          key, seconds == std::floor(seconds) ? "date datetime" : "time timestamp date datetime")) {
    throw InputError(
        fmt::format("'{}' could be seconds or a spreadsheet's days; save it as a date, or call the "
                    "column time_s",
                    time));
  }
  if (key.ends_with("_ms")) seconds /= 1000;
  if (key == "day") seconds *= 86400;
  return last_stamp_;
}

PortName Row::port() const {
  const std::string_view device = (*this)[Role::device], port = (*this)[Role::port];
  const bool numbered_port = is_device(device) && index_of(port);
  PortName name = PortName::of(numbered_port ? device_with_port(device, port)
                                             : std::string(port.empty() ? device : port));
  // On a switch, the device is the switch.
  if (!port.empty() && !device.empty() && !is_device(device)) name.host = device;
  if (const std::string_view host = (*this)[Role::host]; !host.empty())
    name.host = columns.keys[columns[Role::host]] == "instance" ? host_in_address(host) : host;
  return name;
}

}  // namespace ringfault::evidence
