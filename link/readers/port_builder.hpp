#pragma once

#include <limits>
#include <map>
#include <utility>

#include "ringfault/link/readers/names.hpp"
#include "ringfault/link/readers/places.hpp"

// A port while its files are being read.
namespace ringfault::readers {

// What is done to a file's times.
struct Timing {
  bool keeps(Clock clock, double time) const {
    return clock != Clock::utc || (time >= since && time <= until);
  }

  double offset = 0;
  double since = 0, until = std::numeric_limits<double>::infinity();
};

// One series, from one tool.
struct Track {
  // The value is in the tool's unit. A value that cannot be a reading, such as NaN, is left out.
  void add(double time, double value);

  MetricInfo meaning;
  Timing timing;
  Series series;
  // It is from a table, where people also put counts per interval.
  bool tabled = false;
  // The last file that added to the series. It is empty for the port's first file.
  std::string file;
  // The latest time at which the counter was listed without a count.
  double last_missing = -std::numeric_limits<double>::infinity();
};

// Adds a warning about a counter whose name is not known, unless it is 0 or known to be harmless.
void warn_of_unknown(Warnings& warnings, std::string_view name, std::optional<double> count);

struct PortBuilder {
  struct Key {
    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 sees a 0 in the comparison.
    auto operator<=>(const Key&) const = default;

    MetricInfo::Subject subject;
    int choice = 0;
    Clock clock = Clock::none;
  };

  // The reference stays valid when more tracks are added.
  Track& track(const MetricInfo& meaning, Clock clock);
  void absorb(PortBuilder&& later);
  // Whether the two cannot be readings of one port, or nothing says that they are.
  bool clashes_with(const PortBuilder& other) const;
  Port finish(std::vector<std::string>& notes) &&;

  PortName name;
  // False if no text named the device, so that the file's name stands in for it.
  bool named = true;
  std::string folder, machine;
  std::vector<std::string> files;
  Timing timing;
  std::map<Key, Track> tracks;
  // "fec", "form", "vendor", "part" and "serial".
  std::map<std::string, std::string> texts;
  Warnings warnings;
  // The relative clock's times are numbers of steps.
  bool by_step = false;
  bool is_in_map = false;
  // Files of other names were joined for want of a clash, and the machine that one of them names.
  bool guessed = false;
  std::string guessed_machine;
  std::shared_ptr<Series::Times> times = std::make_shared<Series::Times>();
};

}  // namespace ringfault::readers
