#pragma once

#include <deque>
#include <unordered_map>

#include "ringfault/link/readers/cable_map.hpp"
#include "ringfault/link/readers/input/json.hpp"
#include "ringfault/link/readers/input/tokens.hpp"
#include "ringfault/link/readers/snapshot.hpp"
#include "ringfault/link/readers/step_log.hpp"

namespace ringfault::readers {

inline constexpr std::size_t kMostPorts = 100'000;

// How the files of `ringfault link watch` start.
inline constexpr std::string_view kWatchTitle = "# ringfault link watch";

inline constexpr std::string_view kTableAdvice =
    "; a table has a row for each reading, with columns such as time, port and crc_errors, or step "
    "and seconds";

// What one file has said so far.
class Scan {
 public:
  Scan(const std::filesystem::path& path, const ReadOptions& options);
  Scan(const Scan&) = delete;
  Scan& operator=(const Scan&) = delete;

  // The port of this name, whose empty parts are taken from the surroundings. The reference stays
  // valid when more ports are added.
  PortBuilder& port(const PortName& name);
  // The port of exactly this name. Without a device, the file's name stands in for it.
  PortBuilder& port_named(PortName full);
  // Whether the file ends within this line, and the count is below the last, so that it lost
  // digits.
  bool is_cut_off(const Track& track, double value);

  // Reports that something on this line was not read. The first cause is told, and the others are
  // counted.
  void pass_over(const std::string& cause);
  // Puts the event on the common clock, and keeps it if it is in the span that was asked for.
  void add_event(Event event);
  void used(std::string_view format);
  // Ends the snapshot, and gives the runs their steps.
  void finish();

  const std::string file;
  Calendar calendar;
  Surroundings surroundings;
  Snapshot snapshot;
  Timing timing;
  const Source* source = nullptr;

  std::deque<PortBuilder> ports;
  StepLog steps;
  std::vector<Run> runs;
  std::vector<Event> events;
  std::vector<MapRow> map;
  std::vector<std::string> formats, notes;
  // What was passed over, and why the rest of the file is lost.
  std::string passed_over, damage;
  // The places of what no format took, but could hold evidence.
  std::vector<std::string> not_understood;
  // The keys of ReadOptions that applied.
  std::vector<std::string> matched;
  // The file is a recording, which has a relative clock of its own.
  bool is_recording = false;

 private:
  // The seconds that the user adds to this host's times.
  double offset_of(const std::string& host);

  const ReadOptions& options_;
  std::unordered_map<std::string, PortBuilder*> by_name_;
  std::int64_t passed_over_count_ = 0;
  bool timed_by_offset_ = false;
};

// Reads all of the source's lines, in whatever formats they are.
void scan_text(Source& source, Scan& scan);
// Reads the HDF5 files of `sim` and `run`. Their times start at `start`.
void scan_recording(const std::filesystem::path& path, double start, Scan& scan);

}  // namespace ringfault::readers
