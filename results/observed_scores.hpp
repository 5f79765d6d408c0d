#pragma once

#include <array>
#include <deque>
#include <filesystem>
#include <span>

#include "ringfault/results/check_outline.hpp"

namespace ringfault {

// The scores of a job of any length, in bounded room. A threshold depends only on how many scores
// there are and on the largest, so those stand for the whole job; the newest steps are there to
// look at.
struct ObservedScores {
  static constexpr std::size_t kLargestKept = 4096, kNewestKept = 10'000;

  struct Tail {
    // Of the finite scores.
    std::int64_t count = 0;
    // In rising order.
    std::vector<double> largest;
  };

  struct Scored {
    CheckOutline check;
    // Runs of the check are dealt to the halves ten at a time, since neighbours are alike.
    std::array<Tail, 2> halves;
    // Scores that were not finite, and all that were above the check's threshold.
    std::int64_t unbounded = 0, above_threshold = 0;
    // NaN where it did not run.
    std::deque<double> newest;
  };

  // Whether that is a file of this kind. One that is no HDF5 is an InputError.
  static bool is_in(const std::filesystem::path& path);
  static ObservedScores read(const std::filesystem::path& path);

  // `scores` is by check, with NaN where it did not run.
  void add(Step step, std::span<const double> scores);
  // Replaces the file whole.
  void write(const std::filesystem::path& path) const;

  // Of the check's keys other than `every` and its threshold, each after a comma.
  std::string settings_of(const CheckOutline& check) const;

  // TOML with the [checks] table.
  std::string scenario;
  int ranks = 1;
  std::vector<Scored> checks;
  std::int64_t steps = 0;
  std::deque<Step> newest_steps;
};

}  // namespace ringfault
