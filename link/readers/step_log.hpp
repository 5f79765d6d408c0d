#pragma once

#include <deque>

#include "ringfault/link/readers/evidence.hpp"
#include "ringfault/link/readers/port_builder.hpp"

namespace ringfault::readers {

// The steps of one file. Ranks that repeat a step count once, and a step that goes back starts a
// run.
class StepLog {
 public:
  struct Entry {
    StepRecord record;
    Clock clock = Clock::none;
    // The time is the mean since the record before.
    bool mean = false;
    // Whatever tells the ranks that write to one log apart, and the runs that do.
    std::size_t writer = 0;
    double total_steps = 0;
  };

  void add(const Entry& entry) { add(entry, "", Order::logged); }

  bool empty() const { return parts_.empty(); }

  // A table's rows may be in any order, and have a step once for each rank or port.
  enum class Order : std::uint8_t { logged, tabled, repeated };
  void add(const Entry& entry, std::string_view run, Order order);
  void add(const RankTime& time, std::string_view run);
  // The column "time" is the only one, so it could be the steps' length or their end.
  void doubt_times() { doubtful_ = true; }
  // The same of a column such as "seconds", which is most often the length.
  void doubt_lengths() { doubtful_lengths_ = true; }
  GuardRecord& guard() { return guard_; }

  std::vector<Run> finish(const std::string& file, const Timing& timing,
                          std::vector<std::string>& notes) &&;

 private:
  struct Part {
    std::string name;
    Order order = Order::logged;
    std::deque<Entry> entries;
    std::vector<RankTime> rank_times;
  };

  Part& part(std::string_view run);

  std::vector<Part> parts_;
  GuardRecord guard_;
  std::int64_t records_ = 0, rank_times_ = 0;
  bool doubtful_ = false, doubtful_lengths_ = false;
};

inline std::optional<double> from_milliseconds(std::optional<double> time) {
  return time ? std::optional(*time / 1000) : std::nullopt;
}

// Gives the steps of a run without a clock their end times, one after the other from `start` on.
void lay_end_to_end(Run& run, Stamp start);

}  // namespace ringfault::readers
