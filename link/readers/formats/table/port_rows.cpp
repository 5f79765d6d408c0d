#include <fmt/core.h>

#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/error_words.hpp"
#include "ringfault/link/readers/formats/table/row.hpp"

namespace ringfault::readers {
namespace {

// Takes a cell whose name is not known. Unless the cell is harmless, the file counts as read in
// part, so that no acceptance test passes on the rest of it. In a column, even 0 may be bad news,
// as under "healthy", so 0 is harmless only for what is known to be a counter.
void tell_of_unread(Row& row, std::string_view name, int column) {
  const std::string_view cell = row.cells[column];
  if (!row.scan.damage.empty() || says_unknown(cell)) return;
  if (const auto number = number_of(cell)) {
    const bool is_counter = !row[Role::metric].empty() || seems_to_count_errors(name);
    if ((*number == 0 && is_counter) || (!name.empty() && !may_count_link_faults(name))) return;
  }
  row.scan.damage = fmt::format(
      "line {}: '{}' has the value '{}', but its meaning is not known; rename it, as to "
      "crc_errors, or take it out",
      row.scan.source->line(), name.substr(0, 80), cell.substr(0, 40));
}

// The watch writes one as "rule: sentence".
void add_warning(std::string_view cell, PortBuilder& port) {
  const std::string_view rule = cell.substr(0, cell.find(": "));
  const bool has_rule = rule.size() < cell.size() && is_one_of(rule, kWarningRules);
  port.warnings[{std::string(has_rule ? rule : "advice"), ""}] =
      cell.substr(has_rule ? rule.size() + 2 : 0, 300);
}

}  // namespace

PortRows::Slot PortRows::slot_for(Row& row, Clock clock) {
  const Columns& columns = row.columns;
  std::vector<std::pair<int, MetricInfo>> readings = columns.readings;
  const std::string key = key_of(row[Role::metric]);
  const auto metric = row.scan.names().metric_of(key);
  if (metric) readings.emplace_back(columns[Role::value], *metric);
  if (columns.has(Role::bin_count)) {
    const std::string bin = key_of(row[Role::bin]);
    if (const auto meaning = metric_of(bin.starts_with("bin") ? bin : "bin" + bin))
      readings.emplace_back(columns[Role::bin_count], *meaning);
  }
  const PortName name = row.port();
  const bool unnamed =
      name.device.empty() && (columns.has(Role::port) || columns.has(Role::device));
  if (unnamed) row.scan.pass_over("the row names no port");
  Slot slot{.has_unknown_metric =
                columns.has(Role::metric) && !metric && !row.scan.names().has(key)};
  if (readings.empty() || unnamed) return slot;
  const auto lane = columns.has(Role::lane) ? row.index(Role::lane, kMostLanes - 1).value_or(-1)
                                            : row.index(Role::channel, kMostLanes).value_or(0) - 1;
  slot.port = &row.scan.port(name);
  for (const auto& [column, meaning] : readings) {
    const bool of_lane = lane >= 0 && (meaning.has_lanes() || meaning.counts());
    slot.tracks.emplace_back(
        column,
        &slot.port->track(of_lane ? meaning.of_lane(static_cast<int>(lane)) : meaning, clock));
  }
  return slot;
}

bool PortRows::add(Row& row, std::optional<Stamp> stamp, bool totals) {
  for (const int column : row.columns.unread) tell_of_unread(row, row.columns.keys[column], column);
  sums_.resize(row.cells.size());
  const bool by_step = !stamp && row.columns.has(Role::step);
  if (by_step) {
    const auto step = row.index(Role::step, 1e15);
    if (!step) return false;
    stamp = {Clock::relative, static_cast<double>(*step)};
  }
  const Stamp when = stamp ? *stamp : row.scan.surroundings.time();
  key_.assign(1, static_cast<char>(when.clock));
  for (const Role role :
       {Role::host, Role::port, Role::device, Role::lane, Role::channel, Role::metric, Role::bin}) {
    if (row.columns.has(role)) key_.append(row[role]).push_back('\n');
  }
  auto found = slots_.find(key_);
  if (found == slots_.end()) {
    Slot fresh = slot_for(row, when.clock);
    if (fresh.port != nullptr) fresh.port->by_step = by_step;
    for (const auto& [column, track] : fresh.tracks) {
      track->tabled = !totals;
      if (by_step) track->timing.offset = 0;
    }
    found = slots_.emplace(key_, std::move(fresh)).first;
  }
  if (found->second.has_unknown_metric)
    tell_of_unread(row, row[Role::metric], row.columns[Role::value]);
  if (found->second.port == nullptr) return false;
  bool any = false;
  for (const auto& [column, track] : found->second.tracks) {
    const auto value = row.reading(column, track->meaning);
    // The watch leaves a cell empty where it did not ask again.
    if (!value && !totals) track->add(when.time, std::nan(""));
    if (!value || (column + 1 == std::ssize(row.cells) && row.scan.is_cut_off(*track, *value)))
      continue;
    track->add(when.time, *value);
    sums_[column] += *value;
    any = true;
  }
  for (const Role role : {Role::fec, Role::form, Role::vendor, Role::part, Role::serial}) {
    if (!row[role].empty())
      found->second.port->texts[row.columns.keys[row.columns[role]]] = row[role].substr(0, 200);
  }
  PortBuilder& port = *found->second.port;
  if (!row[Role::warning].empty() && port.timing.keeps(when.clock, when.time + port.timing.offset))
    add_warning(row[Role::warning], port);
  return any;
}

void PortRows::check_summary(Row& row) {
  sums_.resize(row.cells.size());
  for (const auto& [column, meaning] : row.columns.readings) {
    if (meaning.counts_losses() && number_of(row.cells[column]) > sums_[column]) {
      row.scan.pass_over(fmt::format("the total of {} is {}, but the rows above add up to {}",
                                     row.columns.keys[column], row.cells[column].substr(0, 40),
                                     sums_[column]));
    }
  }
}

}  // namespace ringfault::readers
