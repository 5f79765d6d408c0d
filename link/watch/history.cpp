#include "ringfault/link/watch/history.hpp"

#include <fmt/chrono.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/link/readers/input/calendar.hpp"

namespace ringfault::watch {
namespace {

constexpr Duration kSegmentLength{3600};
constexpr std::string_view kSegmentPrefix = "link-watch-";

// "link-watch-20260302T090000.125Z.csv".
std::string segment_name(std::int64_t milliseconds) {
  return fmt::format("{}{:%Y%m%dT%H%M%S}.{:03}Z.csv", kSegmentPrefix,
                     fmt::gmtime(static_cast<std::time_t>(milliseconds / 1000)),
                     milliseconds % 1000);
}

// By the time of their start.
std::multimap<double, std::filesystem::path> segments_in(const std::filesystem::path& folder) {
  std::multimap<double, std::filesystem::path> segments;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const auto start = name.starts_with(kSegmentPrefix)
                           ? readers::Calendar("UTC").at_start(
                                 std::string_view(name).substr(kSegmentPrefix.size()))
                           : std::nullopt;
    if (!start || !entry.is_regular_file()) continue;
    const std::string own = segment_name(std::llround(1000 * start->time));
    if (name == own || name == own + ".gz") segments.emplace(start->time, entry.path());
  }
  return segments;
}

// Its whole rows. Killed at any point, this leaves one of the two files, or both.
void compress_segment(const std::filesystem::path& path) {
  const File file = File::open(path);
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  text.resize(text.rfind('\n') + 1);
  // More than the title and the header.
  if (std::ranges::count(text, '\n') > 2) {
    const std::filesystem::path partial = path.parent_path() / ".link-watch-partial";
    gzFile packed = gzopen(partial.c_str(), "wbe");
    if (packed == nullptr) throw RunError(system_failure(partial, "create"));
    const bool written = gzfwrite(text.data(), text.size(), 1, packed) == 1;
    if (gzclose(packed) != Z_OK || !written) throw RunError(system_failure(partial, "write"));
    File::open(partial).sync();
    rename(partial, path.string() + ".gz");
  }
  remove(path);
}

File locked_folder(const std::filesystem::path& folder) {
  std::error_code error;
  create_directories(folder, error);
  if (error) throw InputError(folder.string() + ": cannot create the folder: " + error.message());
  return File::lock_folder(folder);
}

}  // namespace

History::History(Options options, Warn warn)
    : options_(std::move(options)), warn_(std::move(warn)), lock_(locked_folder(options_.folder)) {}

// A quarter of the space is for the open file and its compressed copy.
void History::tidy() {
  for (const auto& [start, path] : segments_in(options_.folder)) {
    try {
      if (path.extension() == ".csv") compress_segment(path);
    } catch (const std::runtime_error&) {
      // On a full disk it stays as it is, and the oldest files must still go.
      break;
    }
  }
  const auto segments = segments_in(options_.folder);
  std::int64_t total = 0;
  for (const auto& [start, path] : segments) total += static_cast<std::int64_t>(file_size(path));
  for (const auto& [start, path] : segments) {
    const bool expired = Duration(seconds_since_1970() - start) >
                         options_.keep + std::min(kSegmentLength, options_.keep);
    if (!expired && total <= options_.most_bytes / 4 * 3) break;
    if (!expired && !std::exchange(told_of_size_, true))
      warn_("the folder has reached its size, and holds only the last " +
            format_duration(Duration(seconds_since_1970() - start)));
    total -= static_cast<std::int64_t>(file_size(path));
    remove(path);
  }
}

void History::append(const std::vector<PortSample>& samples) {
  std::string text = segment_ ? segment_->rows.of(samples) : "";
  if (!segment_ || segment_->age.elapsed() > std::min(kSegmentLength, options_.keep) ||
      segment_->size + std::ssize(text) > options_.most_bytes / 8) {
    segment_.reset();
    Rows rows(options_.host);
    text = rows.of(samples);
    if (text.empty()) return;
    tidy();
    std::filesystem::path path;
    for (auto now = std::llround(1000 * seconds_since_1970());
         path.empty() || exists(path) || std::filesystem::exists(path.string() + ".gz"); ++now)
      path = options_.folder / segment_name(now);
    segment_ = Segment{path, File::create(path), std::move(rows)};
    lock_.sync();
  }
  try {
    segment_->file.write(segment_->size, std::as_bytes(std::span(text)));
    segment_->file.sync();
    segment_->size += std::ssize(text);
  } catch (const RunError&) {
    std::error_code ignored;
    if (segment_->size == 0) remove(segment_->path, ignored);
    segment_.reset();
    throw;
  }
}

}  // namespace ringfault::watch
