#include "ringfault/run/resume/step_journal.hpp"

#include <vector>

#include "ringfault/core/fingerprint.hpp"

namespace ringfault {

StepJournal::StepJournal(std::filesystem::path path, const std::string& label, std::int64_t width)
    : path_(std::move(path)), file_(File::open_or_create(path_)), width_(width) {
  const std::uint64_t mark = fingerprint::of(std::as_bytes(std::span(label)));
  std::uint64_t found = 0;
  if (file_.size() >= offset_of(0)) file_.read(0, std::as_writable_bytes(std::span(&found, 1)));
  if (found == mark) return;
  std::filesystem::resize_file(path_, 0);
  file_.write(0, std::as_bytes(std::span(&mark, 1)));
}

std::int64_t StepJournal::offset_of(std::int64_t row) const {
  return (1 + row * width_) * std::int64_t{sizeof(double)};
}

void StepJournal::add(std::span<const double> row) {
  file_.write(offset_of(rows_++), std::as_bytes(row));
}

void StepJournal::secure(std::span<const double> row) const {
  file_.write(offset_of(rows_), std::as_bytes(row));
  file_.sync();
}

bool StepJournal::go_on_after(std::int64_t rows, FunctionRef<void(std::span<const double>)> visit) {
  std::vector<double> row(width_);
  std::int64_t visited = 0;
  const std::int64_t size = file_.size();
  for (std::int64_t i = 0; i < rows && offset_of(i + 1) <= size; ++i) {
    file_.read(offset_of(i), std::as_writable_bytes(std::span(row)));
    if (!(row.front() > 0)) continue;
    visit(row);
    ++visited;
  }
  rows_ = rows;
  return visited == rows;
}

}  // namespace ringfault
