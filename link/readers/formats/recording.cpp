#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/link/readers/scan.hpp"
#include "ringfault/results/hdf5_reader.hpp"

// The HDF5 files of `ringfault sim --record`, and the steps in the results of `run` and `sim`.
namespace ringfault::readers {
namespace {

template <class Value>
std::vector<Value> column_of(const Hdf5Reader& file, const std::string& name, std::size_t size) {
  std::vector<Value> values = file.column<Value>(name);
  if (values.size() != size)
    throw InputError(
        fmt::format("'{}' has {} values, and should have {}", name, values.size(), size));
  return values;
}

// After a rollback, the last whole execution of a step stands.
Run recorded_steps(const Hdf5Reader& file) {
  const auto steps = file.column<std::int64_t>("steps/step");
  const auto optional_column = [&](const std::string& name) {
    return file.has(name) ? column_of<double>(file, name, steps.size()) : std::vector<double>();
  };
  const auto seconds = column_of<double>(file, "steps/seconds", steps.size());
  const auto ends = optional_column("steps/end_time"), losses = optional_column("steps/loss"),
             completed = optional_column("steps/completed");
  const auto norms =
      file.has("steps/grad_norm") ? file.column<double>("steps/grad_norm") : std::vector<double>();
  Run run{.clock = ends.empty() ? Clock::none : Clock::relative};
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (!completed.empty() && completed[i] == 0) continue;
    while (!run.steps.empty() && run.steps.back().step >= steps[i]) run.steps.pop_back();
    StepRecord& record = run.steps.emplace_back(StepRecord{steps[i], seconds[i]});
    if (!ends.empty()) record.end_time = ends[i];
    if (!losses.empty()) record.loss = losses[i];
    if (norms.size() >= steps.size()) record.grad_norm = norms[i * (norms.size() / steps.size())];
  }
  if (run.steps.empty()) throw InputError("has no steps");
  return run;
}

std::vector<RankTime> recorded_rank_times(const Hdf5Reader& file) {
  // The latest samples are enough to find a slow rank.
  constexpr std::int64_t kMostSamples = 256;
  const std::int64_t rows = file.rows("ranks/step"), kept = std::min(rows, kMostSamples);
  const auto steps = file.column<std::int64_t>("ranks/step", rows - kept, kept);
  const auto seconds = file.column<double>("ranks/compute_seconds", rows - kept, kept);
  std::vector<RankTime> times;
  for (std::size_t i = 0; i < seconds.size(); ++i) {
    const std::size_t ranks = seconds.size() / steps.size();
    times.push_back({steps[i / ranks], static_cast<int>(i % ranks), std::nullopt, seconds[i]});
  }
  return times;
}

class RecordedPorts {
 public:
  RecordedPorts(const Hdf5Reader& file, double start, Scan& scan)
      : file_(file),
        start_(start),
        names_(file.column<std::string>("ports/name")),
        times_(file.column<double>("samples/time")) {
    // Ranks may share a NIC, which then counts for them all.
    std::map<const PortBuilder*, std::size_t> places;
    for (const std::string& name : names_) {
      PortBuilder& port = scan.port(PortName::of(name));
      if (places.emplace(&port, ports_.size()).second) ports_.push_back(&port);
      port_of_column_.push_back(places[&port]);
    }
    const auto speeds = file.has("ports/bits_per_second")
                            ? column_of<double>(file, "ports/bits_per_second", names_.size())
                            : std::vector(names_.size(), file.number_attribute("bits_per_second"));
    std::vector<double> slowest(ports_.size(), HUGE_VAL);
    for (std::size_t i = 0; i < speeds.size(); ++i)
      slowest[port_of_column_[i]] = std::min(slowest[port_of_column_[i]], speeds[i]);
    for (std::size_t i = 0; i < ports_.size(); ++i)
      ports_[i]->track(known_metric("bits_per_second"), Clock::none).add(0, slowest[i]);
  }

  void read_counter(const std::string& dataset, const MetricInfo& meaning) {
    std::vector<Track*> tracks;
    for (PortBuilder* port : ports_) {
      Track* track = tracks.emplace_back(&port->track(meaning, Clock::relative));
      if (start_ > 0) track->series.add(start_ + track->timing.offset - 1, Count::kBreak);
    }
    const std::int64_t at_once = 1 + (1 << 20) / (1 + std::ssize(names_));
    std::vector<double> sums(ports_.size());
    for (std::int64_t first = 0; first < std::ssize(times_); first += at_once) {
      const std::int64_t rows = std::min(at_once, std::ssize(times_) - first);
      const auto values = file_.column<double>(dataset, first, rows);
      if (std::ssize(values) != rows * std::ssize(names_))
        throw InputError(fmt::format("'{}' does not have a column for each port", dataset));
      const double* value = values.data();
      for (std::int64_t row = first; row < first + rows; ++row) {
        std::ranges::fill(sums, 0);
        for (const std::size_t port : port_of_column_) sums[port] += *value++;
        for (std::size_t port = 0; port < sums.size(); ++port)
          tracks[port]->add(start_ + times_[row], std::round(sums[port]));
      }
    }
  }

  std::vector<Placement> placements() const {
    const auto ranks = column_of<std::int64_t>(file_, "ports/rank", names_.size());
    const auto peers = column_of<std::int64_t>(file_, "ports/sends_to", names_.size());
    std::map<std::int64_t, std::string> port_of_rank;
    for (std::size_t i = 0; i < ranks.size(); ++i) port_of_rank[ranks[i]] = names_[i];
    std::vector<Placement> placements(ranks.size());
    for (std::size_t i = 0; i < ranks.size(); ++i)
      placements[i] = {static_cast<int>(ranks[i]), names_[i], port_of_rank[peers[i]]};
    return placements;
  }

 private:
  const Hdf5Reader& file_;
  double start_;
  std::vector<std::string> names_;
  std::vector<double> times_;
  std::vector<PortBuilder*> ports_;
  std::vector<std::size_t> port_of_column_;
};

}  // namespace

void scan_recording(const std::filesystem::path& path, double start, Scan& scan) {
  const Hdf5Reader file(path);
  const std::string format = file.has("steps") ? file.text_attribute("format") : "";
  scan.is_recording = format == "ringfault-recording";
  if (!scan.is_recording && format != "ringfault-results")
    throw InputError("is an HDF5 file, but no recording or results file with steps");
  if (file.integer_attribute("version") > 1) throw InputError("needs a later ringfault");
  Run run = recorded_steps(file);
  run.name = scan.file;
  run.simulated = scan.is_recording ? file.text_attribute("source") == "simulated"
                                    : file.text_attribute("kind") == "sim";
  for (StepRecord& record : run.steps) {
    if (record.end_time) *record.end_time += start + scan.timing.offset;
  }
  if (scan.is_recording && file.has("counters")) {
    RecordedPorts ports(file, start, scan);
    for (const std::string& name : file.members("counters")) {
      if (const auto meaning = metric_of(name)) {
        ports.read_counter("counters/" + name, *meaning);
      } else if (run.simulated) {
        // The simulator writes only known counters. Without this one, a bad port could look clean.
        throw InputError("has a counter whose name is damaged, or needs a later ringfault");
      }
    }
    run.placements = ports.placements();
  }
  if (scan.is_recording && file.has("ranks")) run.rank_times = recorded_rank_times(file);
  scan.used(scan.is_recording ? "ringfault recording" : "ringfault results");
  scan.runs.push_back(std::move(run));
  scan.finish();
}

}  // namespace ringfault::readers
