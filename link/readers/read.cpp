#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/guard_record.hpp"
#include "ringfault/link/readers/port_set.hpp"
#include "ringfault/link/readers/scan.hpp"

namespace ringfault::readers {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostFiles = 100'000;
// Between two recordings, on the clock that they share.
constexpr double kRecordingGap = 60;

bool is_hdf5(const fs::path& path) {
  std::error_code unknown;
  if (!is_regular_file(path, unknown)) return false;
  std::array<char, 4> magic{};
  const File file = File::open(path);
  if (file.size() >= std::ssize(magic)) file.read(0, std::as_writable_bytes(std::span(magic)));
  return std::string_view(magic.data(), magic.size()) == "\x89HDF";
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  std::set<fs::path> folders{canonical(folder, error)};
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::follow_directory_symlink, error),
       end;
       !error && entry != end; entry.increment(error)) {
    std::error_code unknown;
    // A link may lead back to a folder above it.
    if (entry->path().filename().string().starts_with('.') ||
        (entry->is_directory(unknown) &&
         !folders.insert(canonical(entry->path(), unknown)).second)) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(unknown) || access(entry->path().c_str(), R_OK) != 0) {
      // A broken link or a closed folder is listed too, so that it is reported as unread.
      entry.disable_recursion_pending();
      files.push_back(entry->path());
    }
    if (files.size() > kMostFiles)
      throw InputError("has more files than the limit of " + with_commas(kMostFiles));
  }
  if (error) throw InputError("cannot list: " + error.message());
  if (files.empty()) throw InputError("is a folder without files");
  std::ranges::sort(files);
  return files;
}

bool has_readings(const Scan& scan) {
  for (const PortBuilder& port : scan.ports) {
    for (const auto& [key, track] : port.tracks) {
      if (!track.series.empty() && track.meaning.is_telling()) return true;
    }
  }
  return !scan.runs.empty() || !scan.map.empty() || !scan.events.empty();
}

bool has_dates(const Scan& scan) {
  for (const PortBuilder& port : scan.ports) {
    for (const auto& [key, track] : port.tracks) {
      if (track.series.clock() == Clock::utc) return true;
    }
  }
  return std::ranges::count(scan.runs, Clock::utc, &Run::clock) > 0 ||
         std::ranges::count(scan.events, std::optional<double>(), &Event::time) <
             std::ssize(scan.events);
}

class FileReader {
 public:
  explicit FileReader(const ReadOptions& options) : options_(options) {}

  void read_map(const fs::path& path) {
    read_file(path);
    std::string cause = evidence_.unread.empty() ? "is no map" : evidence_.unread.front().cause;
    if (evidence_.unread.empty() && !map_.empty()) return;
    // What other tables need is of no help here.
    cause = cause.substr(0, cause.find(kTableAdvice));
    throw InputError(path.string() + ": " + cause +
                     "; a map is a table with columns such as host, port, rank, peer_host, "
                     "peer_port and cable");
  }

  void read_all(const std::vector<fs::path>& paths) {
    std::vector<fs::path> files;
    for (const fs::path& path : paths) {
      guarded(path, [&] {
        std::error_code unknown;
        for (const fs::path& file :
             is_directory(path, unknown) ? files_in(path) : std::vector{path})
          files.push_back(file);
      });
    }
    for (const fs::path& file : in_order_of_time(files)) read_file(file);
  }

  Evidence finish() && {
    if (!map_.empty()) {
      rename_by_map(map_, ports_.builders());
      PortSet renamed;
      for (PortBuilder& port : ports_.builders()) renamed.add(std::move(port));
      ports_ = std::move(renamed);
    }
    std::move(ports_).finish(evidence_);
    give_recorded_ranks();
    apply_map(map_, evidence_);
    const auto tell_unmatched = [&](const auto& settings, const char* what) {
      for (const auto& [key, value] : settings) {
        if (!matched_.contains(key))
          evidence_.notes.push_back(what + (" for '" + key + "' applies to nothing that was read"));
      }
    };
    tell_unmatched(options_.clock_offsets, "the clock offset");
    tell_unmatched(options_.time_zones, "the time zone");
    // With one file, or one port and no steps, the zone changes nothing.
    if (!without_zone_.empty() && without_zone_.size() < evidence_.read.size())
      evidence_.notes.push_back("the times in " + listed(without_zone_) +
                                " name no zone, and are read as UTC");
    tell_of_span();
    std::set<std::string> told;
    std::erase_if(evidence_.notes,
                  [&](const std::string& note) { return !told.insert(note).second; });
    return std::move(evidence_);
  }

 private:
  // Among daily files, some are outside the span. That all are is a slip.
  void tell_of_span() {
    if (!without_dates_.empty()) {
      const std::string cause = "a span of time was asked for, but there are no dates in ";
      if (!any_dates_) throw InputError(cause + listed(without_dates_));
      evidence_.notes.push_back(cause + listed(without_dates_) + ", so all of that is judged");
    }
    if (out_of_span_.empty()) return;
    const std::string none = "the span of time that was asked for leaves out every reading";
    if (evidence_.ports.empty() ? steps_in_span_ : ports_in_span_) {
      evidence_.notes.insert(evidence_.notes.begin(), none + " of " + listed(out_of_span_));
      return;
    }
    for (const std::string& file : out_of_span_) evidence_.unread.push_back({file, none});
  }

  void guarded(const fs::path& path, FunctionRef<void()> work) {
    try {
      work();
    } catch (const std::runtime_error& error) {
      std::string_view cause = error.what();
      take_prefix(cause, path.string() + ": ");
      evidence_.unread.push_back({path.string(), std::string(cause)});
    }
  }

  void read_file(const fs::path& path) {
    std::error_code unknown;
    if (const fs::path real = canonical(path, unknown);
        !unknown && !seen_.insert(real.string()).second)
      return;
    guarded(path, [&] {
      Scan scan(path, options_);
      if (is_hdf5(path)) {
        scan_recording(path, recording_start_, scan);
      } else {
        Source source(path);
        scan_text(source, scan);
      }
      keep(scan);
    });
  }

  void keep(Scan& scan) {
    std::vector<std::string> causes = scan.not_understood;
    if (!scan.passed_over.empty()) causes.push_back(scan.passed_over);
    if (!scan.damage.empty()) causes.push_back(scan.damage);
    std::string told;
    for (const std::string& cause : causes) told += cause + "; ";
    if (!told.empty()) evidence_.unread.push_back({scan.file, told + "what could be read is used"});
    if (scan.calendar.assumed_utc()) without_zone_.push_back(scan.file);
    if (options_.since || options_.until) hold_against_span(scan);
    evidence_.read.push_back({scan.file, scan.formats});
    evidence_.notes.insert(evidence_.notes.end(), scan.notes.begin(), scan.notes.end());
    matched_.insert(scan.matched.begin(), scan.matched.end());
    std::ranges::move(scan.events, std::back_inserter(evidence_.events));
    map_.insert(map_.end(), scan.map.begin(), scan.map.end());
    for (Run& run : scan.runs) {
      if (scan.is_recording)
        recording_start_ = run.steps.back().end_time.value_or(0) + kRecordingGap;
      add_or_join(std::move(run), evidence_.runs);
    }
    for (; !scan.ports.empty(); scan.ports.pop_front()) ports_.add(std::move(scan.ports.front()));
  }

  void hold_against_span(const Scan& scan) {
    if (!has_readings(scan)) {
      out_of_span_.push_back(scan.file);
      any_dates_ = true;
      return;
    }
    ports_in_span_ |= !scan.ports.empty();
    steps_in_span_ |= !scan.runs.empty();
    if (has_dates(scan)) {
      any_dates_ = true;
    } else if (scan.map.empty()) {
      without_dates_.push_back(scan.file);
    }
  }

  void give_recorded_ranks() {
    std::map<std::string_view, int> ranks;
    for (const Run& run : evidence_.runs) {
      for (const Placement& placement : run.placements)
        ranks.emplace(placement.port, placement.rank);
    }
    for (Port& port : evidence_.ports) {
      if (!ranks.contains(port.name)) continue;
      for (const Run& run : evidence_.runs) {
        for (const Placement& placement : run.placements) {
          if (placement.port == port.name) port.ranks.push_back(placement.rank);
        }
        if (!port.ranks.empty()) break;
      }
    }
  }

  const ReadOptions& options_;
  Evidence evidence_;
  PortSet ports_;
  std::vector<MapRow> map_;
  std::set<std::string> seen_, matched_;
  std::vector<std::string> without_zone_, out_of_span_, without_dates_;
  bool ports_in_span_ = false, steps_in_span_ = false, any_dates_ = false;
  double recording_start_ = 0;
};

}  // namespace

const Port* Evidence::port(std::string_view name) const {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end() ? nullptr : &*found;
}

Evidence read(const std::vector<fs::path>& paths, const ReadOptions& options) {
  // A wrong zone is the user's slip, and not a file's.
  const Calendar checked(options.time_zone);
  for (const auto& [file, zone] : options.time_zones) const Calendar also_checked(zone);
  FileReader reader(options);
  if (options.map) reader.read_map(*options.map);
  reader.read_all(paths);
  return std::move(reader).finish();
}

}  // namespace ringfault::readers
