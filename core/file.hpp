#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace ringfault {

// An open regular file. Reads and writes name their offset, so threads can share it.
class File {
 public:
  // Throws InputError.
  static File open(const std::filesystem::path& path);
  // Throws RunError.
  static File create(const std::filesystem::path& path);
  // Keeps what it holds, and locks it against another process that does the same. Throws RunError.
  static File open_or_create(const std::filesystem::path& path);
  // Locks a folder in the same way, for as long as the result lives.
  static File lock_folder(const std::filesystem::path& path);
  // In the temporary folder but without a name there, so that even a killed run leaves nothing.
  static File anonymous();

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& name() const { return name_; }
  // Opens it again, even if it has no name.
  std::string path_in_this_process() const {
    return "/proc/self/fd/" + std::to_string(descriptor_);
  }
  // The same file, with another name in messages.
  File duplicate(std::string name) const;
  std::int64_t size() const;
  void read(std::int64_t offset, std::span<std::byte> into) const;
  void write(std::int64_t offset, std::span<const std::byte> bytes) const;
  void sync() const;

 private:
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  static File locked(int descriptor, const std::filesystem::path& path);

  int descriptor_;
  std::string name_;
};

// Reads a file or a pipe through decode_text. More than `limit` bytes is an InputError.
std::string read_text_file(const std::filesystem::path& path, std::size_t limit);

// "<name>: cannot <action>: <what errno says>"
std::string system_failure(const std::string& name, const char* action);

}  // namespace ringfault
