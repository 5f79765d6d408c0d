#pragma once

#include <cstdint>
#include <filesystem>
#include <list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ringfault::scenario {

// One node of a scenario's tree. It remembers where it was written and who asked for it.
struct Entry {
  struct TableTag {};
  struct ListTag {};
  using Value = std::variant<TableTag, ListTag, bool, std::int64_t, double, std::string>;

  std::string key;  // In lower case; empty in a list.
  Value value;
  std::string origin;            // "file:line" or "--set ..."; a default has that of its table.
  std::filesystem::path folder;  // What a relative path in it starts from.
  bool given = true;
  bool read = false;
  std::list<Entry> children;  // A list, since tables point at entries while defaults are added.
  std::vector<std::string> known_keys;

  bool is_table() const { return std::holds_alternative<TableTag>(value); }
  bool is_list() const { return std::holds_alternative<ListTag>(value); }

  Entry* child(std::string_view name) {
    for (Entry& entry : children) {
      if (entry.key == name) return &entry;
    }
    return nullptr;
  }
};

struct Source {
  std::string name;
  std::filesystem::path folder;
  bool has_lines = true;
};

Entry parse_toml(std::string_view text, const Source& source);
std::string to_toml(const Entry& root);

}  // namespace ringfault::scenario
