#pragma once

#include "ringfault/link/readers/input/tokens.hpp"
#include "ringfault/link/readers/own_names.hpp"

namespace ringfault::readers {

enum class Role : std::uint8_t {
  value,
  metric,
  bin,
  bin_count,
  time,
  date,
  host,
  port,
  device,
  lane,
  channel,
  step,
  seconds,
  milliseconds,
  compute_seconds,
  compute_milliseconds,
  wait_seconds,
  wait_milliseconds,
  stage,
  loss,
  grad_norm,
  rank,
  run,
  peer_host,
  peer_port,
  peer_rank,
  cable,
  alias,
  fec,
  form,
  vendor,
  part,
  serial,
  warning,
};
inline constexpr int kRoles = static_cast<int>(Role::warning) + 1;

// What a table's header says.
struct Columns {
  // Nothing unless the line is the header of ports' readings, of steps or of a map.
  static std::optional<Columns> of(std::string_view line, const OwnNames& names);

  // -1 if there is none.
  int operator[](Role role) const { return places[static_cast<int>(role)]; }
  bool has(Role role) const { return (*this)[role] >= 0; }

  // A space stands for any number of them.
  char separator = ',';
  std::vector<std::string> keys;
  std::array<int, kRoles> places{};
  std::vector<std::pair<int, MetricInfo>> readings;
  std::vector<std::string> unknown;
  // The places of the columns that are not read, but for those that only label a row, as "rack"
  // does.
  std::vector<int> unread;
  bool of_ports = false, of_steps = false, of_map = false;
};

// Without their quotes and padding, or an apostrophe that keeps a spreadsheet from running them.
void split_cells(std::string_view line, char separator, Words& cells);

}  // namespace ringfault::readers
