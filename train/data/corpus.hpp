#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ringfault/core/file.hpp"
#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

// A sequence of tokens: the built-in text, any file as bytes, or a nanoGPT or llm.c token file.
// Files are read as needed, so their size costs neither memory nor time.
class Corpus {
 public:
  // Reads `path` and `format`. Where the format is a guess that could surprise, adds a note.
  Corpus(const Table& data, std::uint64_t seed, std::vector<std::string>& notes);

  const std::string& name() const { return name_; }
  std::string_view format() const;
  std::int64_t size() const { return size_; }
  // What the format and the start of the file call for.
  std::int64_t usual_vocabulary() const { return usual_vocabulary_; }

  void read(std::int64_t first, std::span<std::uint32_t> tokens) const;
  // The first tokens, as many as can be looked at without a wait.
  std::vector<std::uint32_t> opening() const;
  // Of all tokens, or of evenly spaced stretches if there are more than 2^27.
  std::uint64_t fingerprint() const;

 private:
  enum class Format : std::uint8_t { automatic, bytes, nanogpt, llmc };

  Format guess_format(const Table& data, std::vector<std::string>& notes);
  void use_format(Format format);
  void read_llmc_header();

  std::string name_ = "built-in text";
  std::string text_;
  std::optional<File> file_;
  Format format_ = Format::bytes;
  std::int64_t header_bytes_ = 0;
  std::int64_t token_bytes_ = 1;
  std::int64_t size_ = 0;
  std::int64_t usual_vocabulary_ = 256;
};

}  // namespace ringfault
