#pragma once

#include <filesystem>
#include <span>

#include "ringfault/core/file.hpp"
#include "ringfault/core/function_ref.hpp"

namespace ringfault {

// A row of numbers for each step run, kept beside a results file until that is whole, so that a
// resumed run has the steps from before. A row's first number is above 0.
class StepJournal {
 public:
  // Rows that were written with another `label` are not used.
  StepJournal(std::filesystem::path path, const std::string& label, std::int64_t width);

  void add(std::span<const double> row);
  // Puts the row that will be added next on the disk, with all before it.
  void secure(std::span<const double> row) const;
  // Visits those of the first `rows` that it has, tells whether that was all, and goes on from
  // there.
  bool go_on_after(std::int64_t rows, FunctionRef<void(std::span<const double>)> visit);
  void remove() { std::filesystem::remove(path_); }

 private:
  std::int64_t offset_of(std::int64_t row) const;

  std::filesystem::path path_;
  File file_;
  std::int64_t width_, rows_ = 0;
};

}  // namespace ringfault
