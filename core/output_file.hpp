#pragma once

#include <filesystem>

#include "ringfault/core/file.hpp"

namespace ringfault {

enum class Overwrite : bool { refuse, allow };

// A file that appears under its name whole or not at all. It is opened before the work starts, so
// that a path that cannot be used is an InputError at once and not a lost result later.
class OutputFile {
 public:
  OutputFile(std::filesystem::path path, Overwrite overwrite);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  const File& file() const { return file_; }
  // For libraries that open files themselves.
  const std::filesystem::path& partial_path() const { return partial_path_; }

  void commit();

  // Removes the partial files that killed writers of `path` left.
  static void remove_leftovers(const std::filesystem::path& path);

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_path_;
  Overwrite overwrite_;
  File file_;
  bool keep_ = false;
};

}  // namespace ringfault
