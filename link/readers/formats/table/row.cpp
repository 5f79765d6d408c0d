#include "ringfault/link/readers/formats/table/row.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/units.hpp"
#include "ringfault/core/words.hpp"
#include "ringfault/link/readers/reading.hpp"

namespace ringfault::readers {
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

std::optional<double> seconds_in(std::string_view unit) {
  if (unit.empty()) return std::nullopt;
  if (is_one_of(unit, "sec secs seconds")) return 1;
  if (is_one_of(unit, "msec millis milliseconds")) return 1e-3;
  const auto one = parse_duration("1" + std::string(unit));
  return one ? std::optional(one->count()) : std::nullopt;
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
  const bool may_group = european || columns.separator == '\t';
  if (std::ranges::none_of(
          cell, [&](char letter) { return letter == ',' || (letter == '.' && may_group); }))
    return cell;
  spelled_ = cell;
  const std::size_t comma = cell.rfind(','), point = cell.rfind('.');
  if (comma == std::string_view::npos) {
    std::ranges::replace(spelled_, '.', ',');
    if (!is_digit(cell.back())) return cell;
    if (cell.starts_with('0') || !parse_count(spelled_)) {
      has_decimal_points_ = true;
      return cell;
    }
    return counts && european ? std::string_view(spelled_) : without_thousands(column);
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
  has_decimal_commas_ = true;
  std::erase(spelled_, '.');
  std::ranges::replace(spelled_, ',', '.');
  return spelled_;
}

// The table's other numbers tell which mark it uses for decimals.
std::string_view Row::without_thousands(int column) {
  for (const std::string_view cell : cells) {
    if (cell.empty() || cell.find_first_not_of("-0123456789,.") != std::string_view::npos) continue;
    const std::size_t mark = cell.find_last_of(",.");
    // Neither a group of three digits nor a date.
    if (mark == std::string_view::npos || (cell.size() - mark == 4 && !cell.starts_with('0')) ||
        std::ranges::count(cell, cell[mark]) > 1)
      continue;
    (cell[mark] == ',' ? has_decimal_commas_ : has_decimal_points_) = true;
  }
  std::erase(spelled_, ',');
  if (has_decimal_commas_ && !has_decimal_points_) return spelled_;
  // A step of 1.020 s is likely and one of 1,020 s is not, but in milliseconds both are.
  const bool in_milliseconds = column == columns[Role::milliseconds] ||
                               column == columns[Role::compute_milliseconds] ||
                               unit_of(column) == "ms";
  if (in_milliseconds && !has_decimal_points_ && columns.separator == ';')
    throw InputError(fmt::format(
        "in '{}' in the column {}, the point could part thousands or decimals; write it without "
        "a point, or with a decimal comma",
        cells[column], columns.keys[column]));
  return cells[column];
}

std::string_view Row::unit_of(int column) const {
  return units_.empty() ? std::string_view() : units_[column];
}

bool Row::take_units() {
  constexpr std::string_view kUnits =
      "s sec secs seconds ms msec millis milliseconds us ns min h dbm mw ma v c degc gb_s gbps "
      "mb_s mbps count counts bytes bits frames "
      "packets errors nats utc";
  std::vector<std::string> units;
  for (const std::string_view cell : cells) {
    const std::string unit = has(cell, "\u00B5s") ? "us" : key_of(cell);
    if (!unit.empty() && !is_one_of(unit, kUnits)) return false;
    units.push_back(unit);
  }
  if (std::ranges::all_of(units, &std::string::empty) || units == columns.keys) return false;
  units_ = std::move(units);
  return true;
}

bool Row::is_summary() const {
  const auto is_label = [](std::string_view cell) {
    return !cell.empty() && is_letter(cell.front()) && cell.size() <= 12 &&
           is_one_of(key_of(cell), "total totals grand_total subtotal sum mean average avg median");
  };
  const auto first = std::ranges::find_if(cells, [](auto cell) { return !cell.empty(); });
  return (first != cells.end() && is_label(*first)) || is_label((*this)[Role::port]);
}

bool Row::is_remark() const {
  return has(cells.front(), " ") && !is_digit(cells.front().front()) &&
         std::all_of(cells.begin() + 1, cells.end(), [](auto cell) { return cell.empty(); });
}

void Row::fill_merged_cells() {
  // In a map, a row without a port stands for all of a host's.
  if (columns.of_map) return;
  // Whether two rows can have the same text there.
  const auto may_repeat = [&](Role role) {
    if (role == Role::host) return !has((*this)[Role::port], ":");
    if (role == Role::time || role == Role::step)
      return columns.of_ports || columns.has(Role::rank);
    return role != Role::port ||
           std::ranges::any_of(std::array{Role::time, Role::step, Role::lane, Role::channel,
                                          Role::metric, Role::bin},
                               [&](Role other) { return columns.has(other); });
  };
  for (const Role role : {Role::host, Role::port, Role::device, Role::run, Role::metric, Role::date,
                          Role::time, Role::step}) {
    if (!columns.has(role)) continue;
    std::string_view& cell = cells[columns[role]];
    std::string& above = above_[static_cast<int>(role)];
    if (!cell.empty()) {
      above = cell;
    } else if (may_repeat(role)) {
      cell = above;
    }
  }
}

std::optional<double> Row::reading(int column, const MetricInfo& meaning) {
  if (cells[column].empty()) return std::nullopt;
  auto value = reading_of(meaning, plain(column, meaning.counts()));
  if (value && meaning.is_power() && !meaning.milliwatts && unit_of(column) == "mw")
    value = dbm_of(*value);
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
  if (const auto unit = columns.has(role) ? seconds_in(unit_of(columns[role])) : std::nullopt) {
    const auto value = number(role);
    return value ? std::optional(*value * *unit) : std::nullopt;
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
  if (const auto unit = seconds_in(unit_of(column))) {
    seconds *= *unit;
  } else if (key.ends_with("_ms")) {
    seconds /= 1000;
  } else if (key == "day") {
    seconds *= 86400;
  }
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

}  // namespace ringfault::readers
