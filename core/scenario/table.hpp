#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ringfault/core/units.hpp"

namespace ringfault {

namespace scenario {
struct Entry;
}

// Both ends are allowed.
struct IntegerRange {
  std::int64_t least = 0;
  std::int64_t most = std::numeric_limits<std::int64_t>::max();
};

struct NumberRange {
  double least = 0;
  double most = std::numeric_limits<double>::max();
};

// One table of a Document, which must outlive it. Each part of the program reads its own keys.
// Reading a key makes it known, and writes its default into the resolved scenario.
class Table {
 public:
  Table(scenario::Entry& entry, std::string name) : entry_(&entry), name_(std::move(name)) {}

  // Whether the user gave the key.
  bool has(std::string_view key) const;
  bool has_text(std::string_view key) const;
  bool has_table(std::string_view key) const;

  Table table(std::string_view key) const;
  std::vector<Table> tables(std::string_view key) const;

  bool boolean(std::string_view key, bool fallback) const;
  std::int64_t integer(std::string_view key, std::int64_t fallback, IntegerRange range) const;
  double number(std::string_view key, double fallback, NumberRange range) const;
  // Also "nan" and "inf", as TOML's values or as text.
  double any_number(std::string_view key, double fallback) const;
  std::string text(std::string_view key, std::string_view fallback) const;
  // Bytes, written with a unit.
  std::int64_t size(std::string_view key, std::string_view fallback, IntegerRange range) const;
  // More than zero, written with a unit.
  Duration duration(std::string_view key, std::string_view fallback) const;
  Duration duration_or_zero(std::string_view key, std::string_view fallback) const;
  // Bytes a second, written with a unit.
  double rate(std::string_view key, std::string_view fallback) const;
  // Empty if not given. A single number counts as a list of one.
  std::vector<std::int64_t> integers(std::string_view key, IntegerRange range) const;
  std::optional<std::filesystem::path> path(std::string_view key) const;

  // The position in `names` of the value, in any letter case.
  std::size_t choice(std::string_view key, std::string_view fallback,
                     const std::vector<std::string>& names) const;

  // A list of such values, or one. One that is given may not be empty.
  std::vector<std::string> choices(std::string_view key, const std::vector<std::string>& fallback,
                                   const std::vector<std::string>& names) const;

  // Looks the value up in a table whose rows have a `name`.
  template <class Rows>
  const auto& row(std::string_view key, std::string_view fallback, const Rows& rows) const {
    std::vector<std::string> names;
    names.reserve(std::size(rows));
    for (const auto& candidate : rows) names.emplace_back(candidate.name);
    return rows[choice(key, fallback, names)];
  }

  // ", key = value" for each of its plain values but these.
  std::string inline_text(const std::vector<std::string>& except) const;

  // For what another command reads: it is accepted unread, with all that it holds. Sweeping it
  // is an InputError, and setting it by a flag adds to `notes`.
  void ignore(std::string_view key, std::vector<std::string>& notes) const;

  // "<file>:<line>: <table>.<key>", the start of every message about the key.
  std::string where(std::string_view key) const;
  [[noreturn]] void fail(std::string_view key, std::string_view cause) const;
  // Fails if the key is given.
  void forbid(std::string_view key, std::string_view cause) const;

 private:
  template <class Value>
  scenario::Entry& take(std::string_view key, Value fallback) const;
  std::int64_t integer_in(std::string_view key, const scenario::Entry& entry,
                          IntegerRange range) const;
  std::size_t position_in(std::string_view key, const std::string& written,
                          const std::vector<std::string>& names) const;
  std::string name_of(std::string_view key) const;

  scenario::Entry* entry_;
  std::string name_;
};

}  // namespace ringfault
