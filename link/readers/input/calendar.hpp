#pragma once

#include <cctz/time_zone.h>

#include <string_view>

#include "ringfault/link/readers/series.hpp"

namespace ringfault::readers {

struct Stamp {
  bool operator==(const Stamp&) const = default;

  Clock clock = Clock::none;
  double time = 0;
};

// Reads the times of one file.
class Calendar {
 public:
  struct Found {
    double time = 0;
    std::size_t begin = 0, end = 0;
    bool has_time_of_day = false;
  };

  // An unknown zone is an InputError.
  explicit Calendar(const std::string& zone);

  // A date at the very start of the text, as ISO 8601, `date` or a file's name has it.
  std::optional<Found> at_start(std::string_view text);
  // The first date anywhere in the text.
  std::optional<Found> find(std::string_view text);
  // A cell that is a date, or seconds to nanoseconds since 1970, or a small number of seconds.
  // A date that could be either of two days is an InputError.
  std::optional<Stamp> of_cell(std::string_view text);
  static std::optional<Stamp> of_number(double number);

  // Whether some time named no zone, and none was given.
  bool assumed_utc() const { return assumed_utc_; }

 private:
  // The seconds since 1970 of a time that names no zone.
  double from_local(cctz::civil_second local);

  cctz::time_zone zone_;
  bool has_zone_;
  // The latest result of from_local.
  double last_ = 0;
  bool assumed_utc_ = false;
};

}  // namespace ringfault::readers
