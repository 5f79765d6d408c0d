#include "ringfault/core/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>
#include <utility>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault {

std::string system_failure(const std::string& name, const char* action) {
  return fmt::format("{}: cannot {}: {}", name, action, std::generic_category().message(errno));
}

File File::open(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw InputError(system_failure(path, "open"));
  File file(descriptor, path);
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    throw InputError(
        fmt::format("{}: is {}", file.name_,
                    S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file"));
  }
  return file;
}

File File::create(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) throw RunError(system_failure(path, "create"));
  return {descriptor, path};
}

File File::locked(int descriptor, const std::filesystem::path& path) {
  if (descriptor < 0) throw RunError(system_failure(path, "open"));
  File file(descriptor, path.string());
  // Cluster file systems often have no locks, and then there is no telling.
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw RunError(path.string() + ": another process is writing it");
  }
  return file;
}

File File::open_or_create(const std::filesystem::path& path) {
  return locked(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666), path);
}

File File::lock_folder(const std::filesystem::path& path) {
  return locked(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), path);
}

File File::anonymous() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  std::string path = folder + "/ringfault-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) throw RunError(system_failure(folder, "create a temporary file"));
  unlink(path.c_str());
  return {descriptor, "a temporary file in " + folder};
}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

File File::duplicate(std::string name) const {
  const int descriptor = fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) throw RunError(system_failure(name_, "open"));
  return {descriptor, std::move(name)};
}

std::int64_t File::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) throw RunError(system_failure(name_, "read"));
  return status.st_size;
}

void File::read(std::int64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t done = pread(descriptor_, into.data(), into.size(), offset);
    if (done < 0 && errno == EINTR) continue;
    if (done < 0) throw RunError(system_failure(name_, "read"));
    if (done == 0) throw RunError(fmt::format("{}: ends early, at byte {}", name_, offset));
    into = into.subspan(done);
    offset += done;
  }
}

void File::write(std::int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t done = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (done < 0 && errno == EINTR) continue;
    if (done < 0) throw RunError(system_failure(name_, "write"));
    bytes = bytes.subspan(done);
    offset += done;
  }
}

void File::sync() const {
  if (fsync(descriptor_) != 0) throw RunError(system_failure(name_, "write"));
}

std::string read_text_file(const std::filesystem::path& path, std::size_t limit) {
  const auto close_stream = [](std::FILE* stream) { std::fclose(stream); };
  const std::unique_ptr<std::FILE, decltype(close_stream)> stream(std::fopen(path.c_str(), "rb"),
                                                                  close_stream);
  if (!stream) throw InputError(system_failure(path, "open"));
  std::string bytes;
  for (std::size_t room = 0; bytes.size() == room && room <= limit;) {
    const std::size_t filled = room;
    room = std::min(limit + 1, std::max<std::size_t>(2 * room, 1 << 16));
    bytes.resize(room);
    bytes.resize(filled + std::fread(&bytes[filled], 1, room - filled, stream.get()));
  }
  if (std::ferror(stream.get()) != 0) throw InputError(system_failure(path, "read"));
  if (bytes.starts_with("\x89HDF\r\n"))
    throw InputError(path.string() + ": is an HDF5 results file, where text was expected");
  if (bytes.size() > limit) {
    throw InputError(fmt::format("{}: is larger than the limit of {}", path.string(),
                                 format_size(static_cast<double>(limit))));
  }
  try {
    return decode_text(bytes);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace ringfault
