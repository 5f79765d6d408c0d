#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/formats/format.hpp"
#include "ringfault/link/readers/formats/table/row.hpp"
#include "ringfault/link/readers/guard_record.hpp"

// Tables of ports' readings, of steps or of cables, and the files of `ringfault link watch`.
namespace ringfault::readers {
namespace {

class Csv final : public Format {
 public:
  explicit Csv(Scan& scan) : Format(scan, "CSV") {}

  bool take(const Line& line) override {
    const bool is_guards = line.whole.starts_with(kGuardRecordTitle);
    if (is_guards) read_title(line.whole, scan_.steps.guard());
    if (is_guards || line.text.starts_with(kWatchTitle)) return from_watch_ = true;
    if (row_ && !has_rows_ && split(*row_, line.whole) && row_->take_units()) return true;
    if (auto columns = Columns::of(line.whole, scan_.names())) {
      if ((columns->of_ports || columns->of_map) && !columns->unknown.empty())
        scan_.notes.push_back(
            fmt::format("{}: not read, since their names are not known: the columns {}", scan_.file,
                        listed(columns->unknown)));
      row_.emplace(std::move(*columns), scan_);
      ports_ = {};
      has_rows_ = false;
      return true;
    }
    if (!row_ || line.text.starts_with('#')) return false;
    // Empty rows and rules.
    if (line.whole.find_first_not_of(" \t,;|\"-=+:") == std::string_view::npos) return true;
    const auto width = std::ssize(row_->columns.keys);
    const bool is_whole = split(*row_, line.whole);
    if (row_->is_remark()) return false;
    if (is_whole ||
        (row_->columns.of_map && row_->cells.size() > 1 && std::ssize(row_->cells) < width)) {
      row_->cells.resize(width);
      add(*row_);
      return true;
    }
    if (row_->cells.size() == 1) return false;
    if (!is_torn())
      scan_.pass_over(
          fmt::format("the row has {} cells, and its header {}", row_->cells.size(), width));
    return true;
  }

  bool take_next(std::string_view text) override {
    // A header has no cell that starts with a digit.
    const auto is_data = [](std::string_view cell) {
      return !cell.empty() && is_digit(cell.front());
    };
    if (!row_ || text.starts_with('#') || !split(*row_, text) ||
        std::ranges::none_of(row_->cells, is_data))
      return false;
    add(*row_);
    return true;
  }

  void leave() override { row_.reset(); }

 private:
  // The watch ends every row, so the last one is whole or still being written.
  bool is_torn() const { return from_watch_ && !scan_.source->ended(); }

  static bool split(Row& row, std::string_view text) {
    Words& cells = row.cells;
    const std::size_t width = row.columns.keys.size();
    split_cells(text, row.columns.separator, cells);
    while (cells.size() > width && cells.back().empty()) cells.pop_back();
    // Where spaces part the cells, one also parts a date from its time.
    if (const int time = row.columns[Role::time]; row.columns.separator == ' ' &&
                                                  cells.size() == width + 1 && time >= 0 &&
                                                  has(cells[time + 1], ":")) {
      cells[time] = {cells[time].begin(), cells[time + 1].end()};
      cells.erase(cells.begin() + time + 1);
    }
    return cells.size() == width;
  }

  void add(Row& row) {
    if (is_torn()) return;
    if (row.is_summary()) return ports_.check_summary(row);
    has_rows_ = true;
    if (!from_watch_) row.fill_merged_cells();
    const Columns& columns = row.columns;
    const auto stamp = columns.has(Role::time) ? row.stamp() : std::nullopt;
    if (!stamp && columns.of_ports && columns.has(Role::time) && says_unknown(row[Role::time]))
      scan_.pass_over("the row has no time");
    if (!stamp) scan_.surroundings.set_line({}, std::nullopt);
    if (columns.of_ports && (stamp || !columns.has(Role::time)) &&
        ports_.add(row, stamp, from_watch_))
      scan_.used(from_watch_ ? "ringfault link watch" : "CSV");
    if (columns.of_steps && add_step_row(row, stamp)) used();
    if (columns.of_map && add_map_row(row)) scan_.used("cable map");
  }

  std::optional<Row> row_;
  PortRows ports_;
  bool from_watch_ = false, has_rows_ = false;
};

}  // namespace

MakeFormat kCsv = make_format<Csv>;

}  // namespace ringfault::readers
