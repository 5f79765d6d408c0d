#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

// A scenario as the user wrote it. It knows no keys: those are whatever its readers ask for.
class Document {
 public:
  static Document load(const std::filesystem::path& path);
  // What load() parses.
  static std::string text_of(const std::filesystem::path& path);
  // `path` is used in messages, and relative paths start from its folder.
  static Document parse(std::string_view text, const std::filesystem::path& path = "scenario");

  Document(Document&& other) noexcept;
  Document& operator=(Document&& other) noexcept;
  ~Document();

  // "table.key=value", or "faults[0].bit=3". A value that is not TOML is taken as text. Messages
  // say that `flag` set it.
  void set(std::string_view assignment, std::string_view flag = "--set");

  Table root();

  // Call after all parts have read their keys.
  void refuse_unknown_keys() const;

  // TOML with every default, drawn value and absolute path, which runs the same again.
  std::string resolved() const;

 private:
  explicit Document(std::unique_ptr<scenario::Entry> root);

  std::unique_ptr<scenario::Entry> root_;
};

}  // namespace ringfault
