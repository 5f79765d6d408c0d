#include "ringfault/link/readers/formats/table/columns.hpp"

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/error_words.hpp"

namespace ringfault::readers {
namespace {

// In the order of Role. Each takes the first of its names that an earlier one has left.
constexpr std::array<std::string_view, kRoles> kRoleNames{
    "value",
    "counter metric statistic stat name",
    "bin symbol_errors_per_codeword",
    "count codewords occurrences value",
    "timestamp time datetime date_time ts time_utc timestamp_utc utc unix_time timestamp_ms "
    "timestamp_s end_time wall_time sample_time time_s time_seconds t elapsed elapsed_s "
    "elapsed_seconds",
    "date day",
    "host hostname node host_a a_host src_host local_host instance server machine switch "
    "host_name node_name nodename host_id node_id server_name machine_name host1 host_1 node_a",
    "port interface iface ifname nic port_a a_port src_port local_port from netdev link "
    "port_name interface_name if_name nic_name port1 port_1 name switch_port port_id",
    "device dev hca device_name",
    "lane lane_id",
    "channel channel_id",
    "step iteration iter global_step train_global_step",
    "step_seconds step_time step_time_s step_time_sec step_time_seconds seconds_per_step "
    "iteration_time iteration_time_s iter_time seconds duration duration_s dt sec secs",
    "step_ms step_time_ms iteration_time_ms iter_time_ms duration_ms dt_ms time_ms milliseconds ms",
    "compute_seconds compute_time compute_time_s compute_s",
    "compute_ms compute_time_ms",
    "wait_seconds wait_time wait_time_s wait_s",
    "wait_ms wait_time_ms",
    "stage pipeline_stage pp_rank",
    "loss train_loss lm_loss training_loss",
    "grad_norm train_grad_norm gradient_norm norm",
    "rank ranks global_rank rank_a ranks_a rank1",
    "run",
    "peer_host peer_node remote_host host_b b_host dst_host peer_switch switch host2 host_2 node_b",
    "peer_port remote_port port_b b_port dst_port switch_port peer_interface peer to port2 port_2",
    "peer_rank peer_ranks rank_b ranks_b rank2",
    "cable cable_id cable_label",
    "alias rdma_device rdma ib_device",
    "fec",
    "form",
    "vendor",
    "part",
    "serial",
    "port_warning"};

// The words of columns that say where or what a port is, and nothing about its health.
constexpr std::string_view kLabelWords =
    "rack row site room pod zone region cluster datacenter dc location slot rail plane job id "
    "index name model type driver firmware version mtu mac guid lid ip address vendor part serial "
    "number pn sn unit units direction";

bool is_label(std::string_view key) {
  return !key.empty() && std::ranges::all_of(parts_of(key, "_"), [](std::string_view word) {
    return is_one_of(word, kLabelWords);
  });
}

void assign_roles(Columns& columns, const OwnNames& names) {
  std::vector<std::string> left = columns.keys;
  columns.places.fill(-1);
  for (int role = 0; role < kRoles; ++role) {
    if (role == static_cast<int>(Role::metric) && !columns.has(Role::value)) continue;
    if (role == static_cast<int>(Role::bin_count) && !columns.has(Role::bin)) continue;
    for (const std::string_view name : parts_of(kRoleNames[role])) {
      const auto found = std::ranges::find(left, name);
      if (found == left.end()) continue;
      columns.places[role] = static_cast<int>(found - left.begin());
      found->clear();
      break;
    }
  }
  for (int column = 0; column < std::ssize(left); ++column) {
    if (names.ignores(left[column])) continue;
    const auto meaning = names.metric_of(left[column]);
    const bool repeated =
        std::find(left.begin(), left.begin() + column, left[column]) != left.begin() + column;
    if (meaning && !repeated) columns.readings.emplace_back(column, *meaning);
    if (!left[column].empty() && (!meaning || repeated)) columns.unknown.push_back(left[column]);
    // pandas writes the rows' numbers in a first column without a name.
    const bool is_index = column == 0 && left[0].empty();
    const bool is_read = (meaning && !repeated) || std::ranges::count(columns.places, column) > 0;
    if (!is_read && !is_index && !is_label(left[column])) columns.unread.push_back(column);
  }
}

void tell_kind(Columns& columns) {
  const auto has_any = [&](std::initializer_list<Role> roles) {
    return std::ranges::any_of(roles, [&](Role role) { return columns.has(role); });
  };
  const auto move_role = [&](Role from, Role to) {
    if (!columns.has(to))
      std::swap(columns.places[static_cast<int>(from)], columns.places[static_cast<int>(to)]);
  };
  move_role(Role::date, Role::time);
  if (columns.has(Role::bin)) move_role(Role::value, Role::bin_count);
  // Tables of GPUs have temperatures and states too.
  const auto is_a_ports = [&](const auto& reading) {
    const Quantity quantity = reading.second.subject.quantity;
    return quantity <= Quantity::worst_bin || quantity >= Quantity::rx_power_dbm ||
           (quantity >= Quantity::optical && columns.has(Role::port) &&
            columns.keys[columns[Role::port]] != "name");
  };
  columns.of_ports =
      std::ranges::any_of(columns.readings, is_a_ports) || has_any({Role::metric, Role::bin_count});
  if (columns.of_ports && !columns.has(Role::step)) {
    for (const Role role : {Role::seconds, Role::milliseconds}) {
      if (columns.has(role) && is_one_of(columns.keys[columns[role]], "seconds sec secs time_ms"))
        move_role(role, Role::time);
    }
  }
  columns.of_steps =
      has_any(
          {Role::seconds, Role::milliseconds, Role::compute_seconds, Role::compute_milliseconds}) ||
      (columns.has(Role::step) && has_any({Role::time, Role::loss, Role::grad_norm}));
  // In a table of ports alone, "loss" is not the training's, and a "value" needs a counter's name.
  for (const Role role : {Role::loss, Role::wait_seconds, Role::wait_milliseconds, Role::stage}) {
    if (columns.has(role) && !columns.of_steps) columns.unread.push_back(columns[role]);
  }
  if (columns.has(Role::value) && !columns.has(Role::metric))
    columns.unread.push_back(columns[Role::value]);
  columns.of_map =
      has_any({Role::host, Role::port, Role::device}) &&
      has_any({Role::peer_host, Role::peer_port, Role::cable, Role::alias, Role::rank}) &&
      !has_any({Role::time, Role::step}) && !columns.of_steps;
}

}  // namespace

std::optional<Columns> Columns::of(std::string_view line, const OwnNames& names) {
  constexpr std::size_t kMostColumns = 4096;
  if (line.size() > 40 * kMostColumns) return std::nullopt;
  Columns columns{.separator = trimmed(line).find(' ') == std::string_view::npos ? ',' : ' '};
  std::ptrdiff_t most = 0;
  for (const char separator : {',', ';', '\t', '|'}) {
    if (const auto count = std::ranges::count(line, separator); count > most) {
      most = count;
      columns.separator = separator;
    }
  }
  Words cells;
  split_cells(line, columns.separator, cells);
  if (cells.size() > kMostColumns) return std::nullopt;
  for (const std::string_view cell : cells) {
    if (number_of(cell)) return std::nullopt;
    // "RxPower" is "rx_power".
    const std::string words = words_in(cell);
    columns.keys.push_back(metric_of(words) ? words : key_of(cell));
  }
  if (columns.separator == ' ' && !cells.empty() && cells.front() == "#")
    columns.keys.erase(columns.keys.begin());
  assign_roles(columns, names);
  tell_kind(columns);
  // Prose has such words too.
  const auto known = std::ranges::count_if(columns.places, [](int place) { return place >= 0; }) +
                     std::ssize(columns.readings);
  const bool convincing = columns.unknown.empty() || (known >= 2 && columns.separator != ' ');
  if (!convincing || !(columns.of_ports || columns.of_steps || columns.of_map)) return std::nullopt;
  return columns;
}

void split_cells(std::string_view line, char separator, Words& cells) {
  cells.clear();
  if (separator == ' ') line = trimmed(line);
  const auto is_padding = [&](char letter) {
    return letter == ' ' || (letter == '\t' && separator != '\t');
  };
  for (const char *next = line.data(), *const end = next + line.size();; ++next) {
    while (next != end && is_padding(*next)) ++next;
    const bool quoted = next != end && *next == '"';
    const char* const begin = next + (quoted ? 1 : 0);
    for (bool inside = false; next != end && (inside || *next != separator); ++next)
      inside = quoted && inside != (*next == '"');
    const char* last = next;
    while (last > begin && is_padding(last[-1])) --last;
    if (quoted && last > begin && last[-1] == '"') --last;
    const bool guarded = last - begin > 1 && *begin == '\'' && has("=+-@", {begin + 1, 1});
    cells.emplace_back(begin + (guarded ? 1 : 0), last);
    if (next == end) return;
  }
}

}  // namespace ringfault::readers
