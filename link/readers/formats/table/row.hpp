#pragma once

#include "ringfault/link/readers/formats/table/columns.hpp"
#include "ringfault/link/readers/scan.hpp"

namespace ringfault::readers {

// The row of a table that is being read. A cell that is not what its column needs is passed over
// and reported, and one that could be either of two numbers is an InputError.
class Row {
 public:
  Row(Columns header, Scan& file) : columns(std::move(header)), scan(file) {}

  // Empty if there is no such column.
  std::string_view operator[](Role role) const {
    return columns.has(role) ? cells[columns[role]] : std::string_view();
  }
  std::optional<double> reading(int column, const MetricInfo& meaning);
  std::optional<double> number(Role role);
  std::optional<double> seconds(Role in_seconds, Role in_milliseconds);
  std::optional<std::int64_t> index(Role role, double most);
  // From the columns of time and date. Nothing if they hold none.
  std::optional<Stamp> stamp();
  PortName port() const;

  // True if the row gives the columns' units, as in "-,ms,-". They hold for the rows below.
  bool take_units();
  // A spreadsheet's row of totals or means.
  bool is_summary() const;
  // A sentence in the first cell, and nothing in the others.
  bool is_remark() const;
  // A spreadsheet saves a merged cell in its first row only. The others get that text.
  void fill_merged_cells();

  const Columns columns;
  Scan& scan;
  Words cells;

 private:
  // With a point for its decimal mark.
  std::string_view plain(int column, bool counts);
  // The same for a cell such as "1.020", whose point could part thousands.
  std::string_view without_thousands(int column);
  std::string_view unit_of(int column) const;
  void pass_over(int column, const char* expected);

  std::vector<std::string> units_;
  std::array<std::string, kRoles> above_;
  bool has_decimal_commas_ = false, has_decimal_points_ = false;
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
  // Reports a row of totals that has more losses than the rows above it.
  void check_summary(Row& row);

 private:
  struct Slot {
    PortBuilder* port = nullptr;
    std::vector<std::pair<int, Track*>> tracks;
    // The row names its counter in a cell, and that name is not known.
    bool has_unknown_metric = false;
  };

  static Slot slot_for(Row& row, Clock clock);

  // By the cells that say what a row is about.
  std::unordered_map<std::string, Slot> slots_;
  std::string key_;
  // The sum of each column so far.
  std::vector<double> sums_;
};

}  // namespace ringfault::readers
