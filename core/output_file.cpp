#include "ringfault/core/output_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "ringfault/core/error.hpp"

namespace ringfault {
namespace {

namespace fs = std::filesystem;

File create_partial(const fs::path& path, const fs::path& partial_path, Overwrite overwrite) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (!path.has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
    throw InputError(fmt::format("'{}' is not the name of a regular file", path.string()));
  }
  if (fs::exists(status) && overwrite == Overwrite::refuse) {
    throw InputError(
        fmt::format("{}: already exists; pass --force to overwrite it", path.string()));
  }
  try {
    // The lock tells other processes that the file is no leftover. One of them may have removed
    // the file just before it was locked.
    for (;;) {
      File file = File::open_or_create(partial_path);
      if (truncate(partial_path.c_str(), 0) == 0) return file;
      if (errno != ENOENT) break;
    }
  } catch (const RunError&) {
    if (errno == EWOULDBLOCK) throw;
  }
  throw InputError(system_failure(path, "create"));
}

void remove_unless_locked(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return;
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) unlink(path.c_str());
  close(descriptor);
}

}  // namespace

OutputFile::OutputFile(fs::path path, Overwrite overwrite)
    : path_(std::move(path)),
      partial_path_(fmt::format("{}.partial-{}", path_.string(), getpid())),
      overwrite_(overwrite),
      file_(create_partial(path_, partial_path_, overwrite)) {}

OutputFile::~OutputFile() {
  if (!keep_) unlink(partial_path_.c_str());
}

void OutputFile::commit() {
  file_.sync();
  keep_ = true;
  std::error_code ignored;
  if (overwrite_ == Overwrite::refuse && fs::exists(path_, ignored)) {
    throw RunError(fmt::format("{}: appeared during the run and was left alone; this result is {}",
                               path_.string(), partial_path_.string()));
  }
  if (std::rename(partial_path_.c_str(), path_.c_str()) != 0) {
    throw RunError(system_failure(partial_path_, "rename"));
  }
  // So that the name outlasts a power cut. Not every file system can do that.
  const int folder = open(fs::absolute(path_).parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

void OutputFile::remove_leftovers(const fs::path& path) {
  const std::string prefix = path.filename().string() + ".partial-";
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(fs::absolute(path).parent_path(), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(prefix) &&
        name.find_first_not_of("0123456789", prefix.size()) == std::string::npos)
      remove_unless_locked(entry.path());
  }
}

}  // namespace ringfault
