#include "ringfault/cluster/json_lines.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <thread>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"
#include "ringfault/core/json_input.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cluster {
namespace {

constexpr std::size_t kLongestLineRead = 4 << 20;
// How each line that we write begins.
constexpr std::string_view kLineStart = R"({"time":")";

bool was_cut_short(std::string_view line) {
  // After a power cut, a file can end in zeros.
  line = line.substr(0, line.find('\0'));
  if (!line.starts_with(kLineStart)) return kLineStart.starts_with(line);
  try {
    return !parse_json<Json>(line).is_object();
  } catch (const Json::parse_error& error) {
    return error.byte > line.size();
  }
}

}  // namespace

double unix_time() {
  using namespace std::chrono;
  return Duration(floor<milliseconds>(system_clock::now().time_since_epoch())).count();
}

std::string utc_text(double unix_seconds) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fmt::gmtime(static_cast<std::time_t>(unix_seconds)));
}

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

std::string one_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void JsonLines::read(const std::filesystem::path& path, FunctionRef<void(const Json&)> visit) {
  std::ifstream stream(File::open(path).path_in_this_process());
  int number = 1;
  std::string buffer(kLongestLineRead + 1, '\0');
  for (; stream.getline(buffer.data(), std::ssize(buffer)); ++number) {
    std::string_view line(buffer.data(), stream.gcount() - (stream.eof() ? 0 : 1));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (trimmed(line).empty() || (stream.eof() && was_cut_short(line))) continue;
    try {
      visit(parse_json<Json>(line));
    } catch (const Json::exception& error) {
      const std::string_view cause = error.what();
      throw InputError(fmt::format("{}:{}: is not a line that ringfault wrote: {}", path.string(),
                                   number, cause.substr(cause.find("] ") + 2, 200)));
    }
  }
  if (stream.bad()) throw RunError(system_failure(path, "read"));
  if (!stream.eof()) {
    throw InputError(
        fmt::format("{}:{}: the line is longer than the limit of 4 MiB", path.string(), number));
  }
}

JsonLines::JsonLines(std::filesystem::path path, Locking locking, Duration patience)
    : path_(std::move(path)) {
  const std::filesystem::path folder = std::filesystem::absolute(path_).parent_path();
  std::error_code shows_in_open;
  std::filesystem::create_directories(folder, shows_in_open);
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor_ < 0) throw RunError(system_failure(path_, "open"));
  try {
    lock(locking, patience);
    mend_last_line();
  } catch (...) {
    close(descriptor_);
    throw;
  }
  // The folder is synced too, since a crash could otherwise lose the new file's name.
  if (const int entry = open(folder.c_str(), O_RDONLY | O_CLOEXEC); entry >= 0) {
    fsync(entry);
    close(entry);
  }
}

JsonLines::~JsonLines() {
  close(descriptor_);
}

void JsonLines::lock(Locking locking, Duration patience) const {
  const Stopwatch watch;
  while (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) {
      if (locking == Locking::where_possible) return;
      throw RunError(system_failure(path_, "lock it (Lustre needs the mount option flock)"));
    }
    if (watch.elapsed() > patience) {
      throw RunError(fmt::format("{}: another process has kept it locked for {}", path_.string(),
                                 format_duration(patience)));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

void JsonLines::mend_last_line() const {
  constexpr std::int64_t kLongestLine = 1 << 20;
  const File file = File::open(path_);
  const std::int64_t size = file.size();
  if (size == 0) return;
  std::string tail(std::min(size, kLongestLine), '\0');
  file.read(size - std::ssize(tail), std::as_writable_bytes(std::span(tail)));
  const std::string_view open_line = std::string_view(tail).substr(tail.rfind('\n') + 1);
  const bool cut = !open_line.empty() && was_cut_short(open_line);
  std::string_view whole(tail.data(), tail.size() - (cut ? open_line.size() : 0));
  whole = whole.substr(0, whole.find_last_not_of(" \t\r\n") + 1);
  const Json last = try_parse_json<Json>(whole.substr(whole.rfind('\n') + 1));
  if (!whole.empty() && !last.contains("time")) {
    throw InputError(path_.string() + ": its last line is not one that ringfault wrote");
  }
  if (cut && ftruncate(descriptor_, size - std::ssize(open_line)) != 0) {
    throw RunError(system_failure(path_, "write"));
  }
  if (!cut && !open_line.empty()) write("\n");
}

void JsonLines::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t done = ::write(descriptor_, bytes.data(), bytes.size());
    if (done < 0 && errno != EINTR) throw RunError(system_failure(path_, "write"));
    bytes.remove_prefix(std::max<ssize_t>(done, 0));
  }
  if (fsync(descriptor_) != 0) throw RunError(system_failure(path_, "write"));
}

void JsonLines::append(const Json& entry) {
  const std::string line = one_line(entry) + '\n';
  invariant(line.starts_with(kLineStart), "an entry begins with its time");
  try {
    write(line);
  } catch (const RunError&) {
    // A full disk leaves half a line, which must not end up in the middle.
    mend_last_line();
    throw;
  }
}

}  // namespace ringfault::cluster
