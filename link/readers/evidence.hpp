#pragma once

#include <filesystem>
#include <map>
#include <string_view>

#include "ringfault/link/readers/own_names.hpp"

// What an operator's files say of ports and steps. Whatever they do not say is empty, never zero.
namespace ringfault::readers {

struct StepRecord {
  std::optional<std::int64_t> step;
  // Of one step: the mean, where a record covers several.
  std::optional<double> seconds;
  // May be NaN or infinite, where the log says so.
  std::optional<double> loss, grad_norm;
  // When it ended, on the run's clock. It began `steps` x `seconds` before.
  std::optional<double> end_time;
  std::int64_t steps = 1;
};

// From a table with a row for each step and rank.
struct RankTime {
  std::int64_t step = 0;
  int rank = 0;
  // The rank neither computes nor waits for other ranks in the rest of its step.
  std::optional<float> seconds, compute_seconds, wait_seconds;
  // Its pipeline stage, or -1 if the table does not say.
  int stage = -1;
};

// What the titles of the PyTorch guard's step times say. It is empty for any other run.
struct GuardRecord {
  std::string run;
  int ranks = 0;
  // By rank, such as "device GPU-5be1 on gpu-7".
  std::map<int, std::string> devices;
};

// Where a rank was during one run. Ports are given by name.
struct Placement {
  int rank = 0;
  std::string port;
  // The port of the next rank in the ring; empty if unknown.
  std::string sends_to;
};

struct Run {
  // Dates a run that has no dates. Steps without an end time are laid end to end.
  void start_at(double utc);

  // The file, with " (run 2)" and so on if it holds several.
  std::string name;
  // With `none`, no step has an end time.
  Clock clock = Clock::none;
  std::vector<StepRecord> steps;
  std::vector<RankTime> rank_times;
  std::vector<Placement> placements;
  bool simulated = false;
  GuardRecord guard;
};

// One line of a log that tells of a failure. It says nothing of a port's health.
struct Event {
  enum class Kind : std::uint8_t { xid, nccl };

  Kind kind = Kind::xid;
  // The Xid, or the status of NCCL's completion.
  int code = 0;
  // On the UTC clock. Empty if the line has no whole date.
  std::optional<double> time;
  // The machine that wrote the line. This and the next three are empty where the line does not say.
  std::string host;
  // Of an Xid: the GPU's PCI address, such as "0000:9b:00".
  std::string gpu;
  // Of a completion: the other end's address or name, and the RDMA device at this end.
  std::string peer, device;
  // The message, without what a logger has put in front.
  std::string text;
  std::string file;
};

struct ReadFile {
  std::string name;
  std::vector<std::string> formats;
};

struct UnreadFile {
  std::string name;
  // With the place, but without the file's name.
  std::string cause;
};

struct Evidence {
  // Null if there is none.
  const Port* port(std::string_view name) const;

  // In the order in which the files name them.
  std::vector<Port> ports;
  // Several recordings are laid one after the other on the relative clock, and no increment spans
  // two.
  std::vector<Run> runs;
  // In the order of the files and their lines.
  std::vector<Event> events;
  std::vector<ReadFile> read;
  // Files that were not read, or only in part.
  std::vector<UnreadFile> unread;
  // What was assumed or passed over, as sentences for the user.
  std::vector<std::string> notes;
};

struct ReadOptions {
  // A map is also told by its content among the other files. Given here, a bad one is an
  // InputError.
  std::optional<std::filesystem::path> map;
  // For times that name no zone: "UTC", "+02:00" or "Europe/Berlin". Empty is UTC.
  std::string time_zone;
  // The same for one file, by its path or name.
  std::map<std::string, std::string> time_zones;
  // Seconds to add to the times of a file, by its path or name, or of a host's ports.
  std::map<std::string, double> clock_offsets;
  // Only readings and steps in this span, where they are on the UTC clock.
  std::optional<double> since, until;
  OwnNames names;
};

// Reads files, and the files in folders, telling each format by its content. A file that cannot be
// read is listed in `unread`. Only bad options are an InputError.
Evidence read(const std::vector<std::filesystem::path>& paths, const ReadOptions& options = {});

// "2026-03-01 14:00", with or without seconds and a zone, or seconds since 1970. Throws InputError.
double parse_time(std::string_view text, const std::string& time_zone);

}  // namespace ringfault::readers
