#pragma once

#include <deque>
#include <unordered_map>

#include "ringfault/link/readers/cable_map.hpp"
#include "ringfault/link/readers/input/json.hpp"
#include "ringfault/link/readers/input/tokens.hpp"
#include "ringfault/link/readers/step_log.hpp"

namespace ringfault::readers {

inline constexpr std::size_t kMostPorts = 100'000;

// How the files of `ringfault link watch` start.
inline constexpr std::string_view kWatchTitle = "# ringfault link watch";

inline constexpr std::string_view kTableAdvice =
    "; a table has a row for each reading, with columns such as time, port and crc_errors, or step "
    "and seconds";

// A line, taken apart as "[time] prefix: label: value".
struct Line {
  static Line of(std::string_view whole, Calendar& calendar);

  std::string_view whole;
  // Without a time in front, or a mail's quote marks.
  std::string_view text;
  std::optional<Stamp> stamp;
  // What grep, pdsh or a loop puts in front.
  std::string_view prefix;
  // Empty without a colon. The label is as the tool spells it.
  std::string_view label;
  std::string key;
  std::string_view value;
};

// What one file has said so far, and where its reader is in it.
class Scan {
 public:
  struct Place {
    bool operator==(const Place&) const = default;

    PortName port;
    std::string stem;
    Stamp stamp;
  };

  Scan(const std::filesystem::path& path, const ReadOptions& options);

  // For formats that name the port and the time of each value. The port stays where it is.
  PortBuilder& port(const PortName& name);
  // What the prompts, the headings and the file's name have said.
  PortName surrounding_port() const;
  Stamp surrounding_time();
  const std::string& host() const { return context_.host; }
  // The same with what is in front of this line.
  Place place();
  // The file ends within this line, and its count is below the last: it has lost digits.
  bool is_cut_off(const Track& track, double value);

  // For a tool's snapshot, whose port and time are in what surrounds it.
  void put(const MetricInfo& meaning, double value);
  void put(std::string_view key, double value) { put(known_metric(key), value); }
  void put_text(const char* key, std::string_view text);
  // A counter whose name is not known. It is kept unless it is 0 or known to be harmless.
  void put_unknown(std::string_view name, std::string_view count);
  // What the tool says against the port, as a sentence.
  void put_warning(std::string_view rule, std::string text);
  // From here on.
  void set_device(std::string_view device);
  // For this line or document only.
  void set_line(std::string_view prefix, std::optional<Stamp> stamp, std::string device = {});
  void set_line_device(std::string device) { line_device_ = std::move(device); }
  void end_snapshot();

  // Each is true if the line was that: a command behind a prompt, or a heading or a date.
  bool take_command(const Line& line);
  bool take_heading(const Line& line);

  // Something on this line was passed over. The first is told, and the others are counted.
  void pass_over(const std::string& cause);
  void used(std::string_view format);
  // Ends the snapshot, and gives the runs their steps.
  void finish();

  const std::string file;
  Calendar calendar;
  Timing timing;
  const Source* source = nullptr;

  std::deque<PortBuilder> ports;
  StepLog steps;
  std::vector<Run> runs;
  std::vector<MapRow> map;
  std::vector<std::string> formats, notes;
  // What was passed over, and why the rest of the file is lost.
  std::string passed_over, damage;
  // The places of what no format took, but could hold evidence.
  std::vector<std::string> not_understood;
  // The keys of ReadOptions that applied.
  std::vector<std::string> matched;
  // It has a relative clock of its own.
  bool is_recording = false;

 private:
  void enter_place();

  const ReadOptions& options_;
  FileHints hints_;
  std::unordered_map<std::string, PortBuilder*> by_name_;
  PortName context_;
  // From a heading that is no device's name, such as a file's in the output of `head`.
  std::string heading_;
  std::optional<Stamp> context_stamp_, line_stamp_;
  std::string line_prefix_, line_device_;

  Place place_;
  std::vector<std::pair<MetricInfo, double>> values_;
  std::map<std::string, std::string> texts_;
  Warnings warnings_;
  // How often each quantity of a port without a name has come at one time.
  std::map<std::string, int> unnamed_;
  std::int64_t passed_over_count_ = 0;
  bool used_file_time_ = false, timed_by_offset_ = false;
};

// Reads all of the source's lines, in whatever formats they are.
void scan_text(Source& source, Scan& scan);
// Reads the HDF5 files of `sim` and `run`. Their times start at `start`.
void scan_recording(const std::filesystem::path& path, double start, Scan& scan);

}  // namespace ringfault::readers
