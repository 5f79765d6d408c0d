#pragma once

#include "ringfault/analysis/evidence/formats/table/columns.hpp"
#include "ringfault/analysis/evidence/scan.hpp"

namespace ringfault::evidence {

// The row of a table that is being read. A cell that is not what its column needs is passed over
// with a note, and one that could be either of two numbers is an InputError.
class Row {
 public:
  Row(Columns header, Scan& file) : columns(std::move(header)), scan(file) {}

  // Empty if there is no such column.
  std::string_view operator[](Role role) const {
    return columns.has(role) ? cells[columns[role]] : std::string_view();
  }
  std::optional<double> reading(int column, const Meaning& meaning);
  std::optional<double> number(Role role);
  std::optional<double> seconds(Role in_seconds, Role in_milliseconds);
  std::optional<std::int64_t> index(Role role, double most);
  // From the columns of time and date. Nothing if they hold none.
  std::optional<Stamp> stamp();
  PortName port() const;

  const Columns columns;
  Scan& scan;
  Words cells;

 private:
  // With a point for its decimal mark.
  std::string_view plain(int column, bool counts);
  void pass_over(int column, const char* expected);

  std::string spelled_, last_time_;
  std::optional<Stamp> last_stamp_;
  bool compact_dates_ = false;
};

// Each is true if the row gave anything.
bool add_map_row(Row& row);
bool add_step_row(Row& row, std::optional<Stamp> stamp);

class PortRows {
 public:
  // `totals` if its counts are known not to be those of each interval.
  bool add(Row& row, std::optional<Stamp> stamp, bool totals);

 private:
  struct Slot {
    PortDraft* port = nullptr;
    std::vector<std::pair<int, Track*>> tracks;
  };

  static Slot slot_for(Row& row, Clock clock);

  // By the cells that say what a row is about.
  std::unordered_map<std::string, Slot> slots_;
  std::string key_;
};

}  // namespace ringfault::evidence
