#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace ringfault {

// Turns the bytes of a file into text, a piece at a time, so that the file may have any size.
// RapidJSON tells UTF-8, UTF-16 and UTF-32 apart, with or without a BOM. The text is UTF-8 without
// a BOM, and all of its line ends are "\n". Bytes that are taken for UTF-8 are not checked.
class TextDecoder {
 public:
  // Returns the next bytes of the file, and none at its end. The first call must return at least
  // four bytes, unless the file is shorter.
  using ReadBytes = std::function<std::string()>;

  explicit TextDecoder(ReadBytes read_bytes);
  ~TextDecoder();

  // Returns false at the end of the file. Broken UTF-16 or UTF-32 is an InputError, whose message
  // lacks the file's name.
  bool append_to(std::string& text);

 private:
  struct ByteStream;
  struct Streams;

  std::unique_ptr<Streams> streams_;
  bool after_carriage_return_ = false;
};

// Replaces each sequence of bytes that is not UTF-8 with U+FFFD.
std::string valid_utf8(std::string_view bytes);

}  // namespace ringfault
