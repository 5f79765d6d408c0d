#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "ringfault/core/encoding.hpp"

namespace ringfault::readers {

// The lines of a file or pipe, one at a time, however large it is. Undoes gzip, UTF-16, a BOM,
// other line ends and colour codes. Its InputErrors give the cause without the file's name.
class Source {
 public:
  static constexpr std::size_t kLongestLine = 1 << 20;

  explicit Source(const std::filesystem::path& path);
  struct Text {
    std::string bytes;
  };
  explicit Source(Text text);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source();

  // A longer line comes in pieces. Valid until the next call.
  bool next(std::string_view& piece);
  // Whether a line end followed the last piece.
  bool ended() const { return ended_; }
  // Whether that piece is only part of a line.
  bool partial() const { return partial_; }
  std::int64_t line() const { return line_; }
  // A compressed stream stopped before its end.
  bool cut_short() const;

 private:
  class Bytes;

  void fill();

  std::unique_ptr<Bytes> bytes_;
  TextDecoder decoder_;
  std::string buffer_, plain_;
  std::size_t start_ = 0;
  std::int64_t line_ = 0;
  bool exhausted_ = false, ended_ = true, partial_ = false, marked_up_ = false;
};

}  // namespace ringfault::readers
