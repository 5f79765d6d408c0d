#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace ringfault::readers {

// Times are seconds. Only times on one clock can be laid side by side.
enum class Clock : std::uint8_t {
  // Snapshots without a time. Their "times" are NaN, and their order is that of the files.
  none,
  // Since the port's counters were cleared: gives rates, but lines up with nothing else.
  since_clear,
  // Since the start of a run or recording.
  relative,
  // Since 1970, with time zones and clock offsets taken out.
  utc,
};

struct Reading {
  double time = 0, value = 0;
};

// Readings of one quantity, packed to about a byte each, and less where they repeat.
class Series {
 public:
  // The times at which a port was read, shared by its series.
  using Times = std::vector<double>;

  Series() = default;
  Series(Clock clock, std::shared_ptr<Times> times) : times_(std::move(times)), clock_(clock) {}

  void add(double time, double value);
  // They must be equal to its own.
  void share_times(std::shared_ptr<Times> times) { times_ = std::move(times); }

  bool empty() const { return size_ == 0; }
  std::int64_t size() const { return size_; }
  Clock clock() const { return clock_; }
  // That of the latest time.
  std::optional<double> last() const {
    return empty() ? std::nullopt : std::optional(latest_.value);
  }
  // Unpacks them, in order of time and one for each time: keep the result only while it is needed.
  std::vector<Reading> readings() const;
  // The first two different values that were added for one time.
  std::optional<std::pair<Reading, Reading>> conflict() const;

 private:
  std::vector<Reading> as_added() const;
  std::int64_t place_of(double time);

  std::shared_ptr<Times> times_;
  std::vector<std::uint8_t> packed_;
  std::int64_t size_ = 0, place_ = -1, repeats_ = 0;
  double value_ = 0;
  Reading latest_;
  Clock clock_ = Clock::none;
  bool ordered_ = true;
};

struct Increment {
  double begin = 0, end = 0, increase = 0;
};

// What a counter gained in the time for which that is known.
struct Growth {
  double increase = 0;
  // Nothing between snapshots without a time.
  std::optional<double> seconds;
};

// How a tool's counter differs from others of the same meaning.
enum class Quirk : std::uint8_t {
  none,
  // Linux counts one link-down event at boot, before the link first comes up.
  counts_boot,
  // A switch also counts the changes with which a link first comes up, and may count each way.
  counts_state_changes,
  // A cut-through switch passes a damaged frame on, and NX-OS may count it as a CRC error too.
  repeats_crc_errors,
};

// A counter that only rises, until it is reset, wraps or sticks at its ceiling.
struct Count {
  // As a reading: no increment spans this time.
  static constexpr double kBreak = -1;

  // Works out the fields below from the readings. `ceiling` is a value at which the hardware stops
  // counting, or 0.
  static Count of(Series readings, std::string origin, double ceiling = 0);

  bool known() const { return total.has_value(); }
  Clock clock() const { return readings.clock(); }
  // In order of time. An interval with a reset has what was counted since, a lower bound, or is
  // left out if that is 0. So is one at the ceiling; one over a gap in the readings is just longer.
  // Empty without a clock. Computed at each call.
  std::vector<Increment> increments() const;

  // The latest reading: a lifetime total, and no rate.
  std::optional<double> total;
  // With two readings or more.
  std::optional<Growth> growth;
  // The total is a lower bound.
  bool saturated = false;
  int resets = 0, wraps = 0;
  // The tool's name for it, such as "rx_crc_errors_phy".
  std::string origin;
  Quirk quirk = Quirk::none;
  double ceiling = 0;
  Series readings;
};

}  // namespace ringfault::readers
