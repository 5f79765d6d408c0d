#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ringfault::test {

// One reader of outside input. Whatever it is given, it returns or throws an InputError.
struct Parser {
  const char* name;
  // The same bytes as a file and in memory.
  void (*read)(const std::string& path, const std::string& bytes);

  // Whether it took them.
  bool accepts(std::string_view bytes) const;
};

std::span<const Parser> parsers();

}  // namespace ringfault::test
