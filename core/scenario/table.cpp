#include "ringfault/core/scenario/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "ringfault/core/error.hpp"
#include "ringfault/core/scenario/entry.hpp"
#include "ringfault/core/scenario/key_trace.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault {

using scenario::Entry;
using scenario::trace_key;

namespace {

std::string shown(const Entry& entry) {
  if (const auto* value = std::get_if<bool>(&entry.value)) return fmt::format("{}", *value);
  if (const auto* value = std::get_if<std::int64_t>(&entry.value)) return std::to_string(*value);
  if (const auto* value = std::get_if<double>(&entry.value)) return fmt::format("{}", *value);
  if (const auto* value = std::get_if<std::string>(&entry.value)) {
    return fmt::format("the text \"{}\"", *value);
  }
  return entry.is_list() ? "a list" : "a table";
}

std::string mismatch(std::string_view wanted, const Entry& entry) {
  return fmt::format("expected {}, not {}", wanted, shown(entry));
}

template <class Range>
std::string out_of_range(const Entry& entry, Range range) {
  if (range.most == Range{}.most) {
    return fmt::format("{} is out of range: it must be {} or more", shown(entry), range.least);
  }
  return fmt::format("{} is out of range: it must be from {} to {}", shown(entry), range.least,
                     range.most);
}

void mark_read(Entry& entry, std::vector<std::string>& notes) {
  if (!entry.read && entry.children.empty() && entry.origin.starts_with("--")) {
    const std::string note = entry.origin + ": this command does not read that key";
    if (entry.origin.starts_with("--sweep")) throw InputError(note);
    if (std::count(notes.begin(), notes.end(), note) == 0) notes.push_back(note);
  }
  entry.read = true;
  for (Entry& child : entry.children) mark_read(child, notes);
}

}  // namespace

std::string Table::name_of(std::string_view key) const {
  return name_.empty() ? std::string(key) : fmt::format("{}.{}", name_, key);
}

std::string Table::where(std::string_view key) const {
  const Entry* entry = entry_->child(key);
  return fmt::format("{}: {}", (entry != nullptr ? entry : entry_)->origin, name_of(key));
}

void Table::fail(std::string_view key, std::string_view cause) const {
  throw InputError(fmt::format("{}: {}", where(key), cause));
}

void Table::forbid(std::string_view key, std::string_view cause) const {
  if (has(key)) fail(key, cause);
}

bool Table::has(std::string_view key) const {
  trace_key(*entry_, name_, key, "asked");
  std::vector<std::string>& known = entry_->known_keys;
  if (std::find(known.begin(), known.end(), key) == known.end()) known.emplace_back(key);
  const Entry* entry = entry_->child(key);
  return entry != nullptr && entry->given;
}

bool Table::has_text(std::string_view key) const {
  return has(key) && std::holds_alternative<std::string>(entry_->child(key)->value);
}

bool Table::has_table(std::string_view key) const {
  return has(key) && entry_->child(key)->is_table();
}

template <class Value>
Entry& Table::take(std::string_view key, Value fallback) const {
  if (!has(key) && entry_->child(key) == nullptr) {
    entry_->children.push_back({.key = std::string(key),
                                .value = std::move(fallback),
                                .origin = entry_->origin,
                                .given = false});
  }
  Entry& entry = *entry_->child(key);
  entry.read = true;
  return entry;
}

Table Table::table(std::string_view key) const {
  trace_key(*entry_, name_, key, "table");
  Entry& entry = take(key, Entry::TableTag{});
  if (!entry.is_table()) fail(key, mismatch("a table", entry));
  return {entry, name_of(key)};
}

std::vector<Table> Table::tables(std::string_view key) const {
  trace_key(*entry_, name_, key, "tables");
  if (!has(key)) return {};
  Entry& entry = take(key, Entry::ListTag{});
  const std::string wanted = fmt::format("a list of tables, each headed [[{}]]", name_of(key));
  if (!entry.is_list()) fail(key, mismatch(wanted, entry));
  std::vector<Table> items;
  for (Entry& item : entry.children) {
    if (!item.is_table()) fail(key, mismatch(wanted, item));
    items.emplace_back(item, fmt::format("{}[{}]", name_of(key), items.size()));
  }
  return items;
}

bool Table::boolean(std::string_view key, bool fallback) const {
  trace_key(*entry_, name_, key, "boolean", fallback);
  const Entry& entry = take(key, fallback);
  if (const auto* value = std::get_if<bool>(&entry.value)) return *value;
  fail(key, mismatch("true or false", entry));
}

std::int64_t Table::integer_in(std::string_view key, const Entry& entry, IntegerRange range) const {
  std::int64_t value = 0;
  const auto* real = std::get_if<double>(&entry.value);
  if (const auto* whole = std::get_if<std::int64_t>(&entry.value)) {
    value = *whole;
  } else if (real != nullptr && std::abs(*real) <= 0x1p53 && *real == std::floor(*real)) {
    value = static_cast<std::int64_t>(*real);
  } else {
    fail(key, mismatch("a whole number", entry));
  }
  if (value < range.least || value > range.most) fail(key, out_of_range(entry, range));
  return value;
}

std::int64_t Table::integer(std::string_view key, std::int64_t fallback, IntegerRange range) const {
  trace_key(*entry_, name_, key, "integer", fallback, range.least, range.most);
  return integer_in(key, take(key, fallback), range);
}

std::vector<std::int64_t> Table::integers(std::string_view key, IntegerRange range) const {
  trace_key(*entry_, name_, key, "integers", "", range.least, range.most);
  if (!has(key)) return {};
  const Entry& entry = take(key, Entry::ListTag{});
  if (!entry.is_list()) return {integer_in(key, entry, range)};
  std::vector<std::int64_t> values;
  for (const Entry& item : entry.children) values.push_back(integer_in(key, item, range));
  return values;
}

double Table::any_number(std::string_view key, double fallback) const {
  trace_key(*entry_, name_, key, "any_number", fallback);
  const Entry& entry = take(key, fallback);
  if (const auto* real = std::get_if<double>(&entry.value)) return *real;
  if (const auto* whole = std::get_if<std::int64_t>(&entry.value)) {
    return static_cast<double>(*whole);
  }
  if (const auto* word = std::get_if<std::string>(&entry.value)) {
    const std::string lower = lowercase(*word);
    if (lower == "nan" || lower == "inf" || lower == "-inf") return std::stod(lower);
  }
  fail(key, mismatch("a number", entry));
}

double Table::number(std::string_view key, double fallback, NumberRange range) const {
  trace_key(*entry_, name_, key, "number", fallback, range.least, range.most);
  const double value = any_number(key, fallback);
  const Entry& entry = *entry_->child(key);
  if (!std::isfinite(value)) fail(key, mismatch("a finite number", entry));
  if (value < range.least || value > range.most) fail(key, out_of_range(entry, range));
  return value;
}

std::string Table::text(std::string_view key, std::string_view fallback) const {
  trace_key(*entry_, name_, key, "text", fallback);
  const Entry& entry = take(key, std::string(fallback));
  if (const auto* value = std::get_if<std::string>(&entry.value)) return *value;
  // Without quotes, as after --set, the words nan and inf are numbers to TOML.
  const auto* number = std::get_if<double>(&entry.value);
  if (number != nullptr && !std::isfinite(*number)) return shown(entry);
  fail(key, mismatch("text in quotes", entry));
}

std::int64_t Table::size(std::string_view key, std::string_view fallback,
                         IntegerRange range) const {
  trace_key(*entry_, name_, key, "size", fallback, range.least, range.most);
  const Entry& entry = take(key, std::string(fallback));
  const auto* written = std::get_if<std::string>(&entry.value);
  const auto bytes = written != nullptr ? parse_size(*written) : std::nullopt;
  if (!bytes) fail(key, mismatch(fmt::format("a size with a unit, like \"{}\"", fallback), entry));
  if (*bytes < range.least || *bytes > range.most) {
    fail(key, fmt::format("\"{}\" is out of range: it must be from {} to {}", *written,
                          format_size(static_cast<double>(range.least)),
                          format_size(static_cast<double>(range.most))));
  }
  return *bytes;
}

Duration Table::duration(std::string_view key, std::string_view fallback) const {
  trace_key(*entry_, name_, key, "duration", fallback);
  const Duration time = duration_or_zero(key, fallback);
  if (time == Duration::zero()) fail(key, "must be above 0");
  return time;
}

double Table::rate(std::string_view key, std::string_view fallback) const {
  trace_key(*entry_, name_, key, "rate", fallback);
  const Entry& entry = take(key, std::string(fallback));
  const auto* written = std::get_if<std::string>(&entry.value);
  const auto rate = written != nullptr ? parse_rate(*written) : std::nullopt;
  if (!rate) fail(key, mismatch(R"(a rate with a unit, like "400Gbps" or "50GB/s")", entry));
  if (*rate < 1e3 || *rate > 1e16) fail(key, "must be from 1 kB/s to 10,000 TB/s");
  return *rate;
}

std::string Table::inline_text(const std::vector<std::string>& except) const {
  std::string text;
  for (const Entry& entry : entry_->children) {
    if (entry.is_table() || entry.is_list() ||
        std::count(except.begin(), except.end(), entry.key) > 0)
      continue;
    const auto* word = std::get_if<std::string>(&entry.value);
    text += fmt::format(", {} = {}", entry.key, word != nullptr ? '"' + *word + '"' : shown(entry));
  }
  return text;
}

void Table::ignore(std::string_view key, std::vector<std::string>& notes) const {
  if (has(key)) mark_read(*entry_->child(key), notes);
}

Duration Table::duration_or_zero(std::string_view key, std::string_view fallback) const {
  trace_key(*entry_, name_, key, "duration_or_zero", fallback);
  constexpr Duration kLongest = std::chrono::years(1);
  const Entry& entry = take(key, std::string(fallback));
  const auto* written = std::get_if<std::string>(&entry.value);
  const auto time = written != nullptr ? parse_duration(*written) : std::nullopt;
  if (!time) fail(key, mismatch(fmt::format("a time with a unit, like \"{}\"", fallback), entry));
  if (*time > kLongest) fail(key, "must be at most a year");
  return *time;
}

std::optional<std::filesystem::path> Table::path(std::string_view key) const {
  trace_key(*entry_, name_, key, "path", "");
  if (!has(key)) return std::nullopt;
  std::string written = text(key, "");
  if (written.empty() || written.find('\0') != std::string::npos) fail(key, "is not a path");
  const char* home = std::getenv("HOME");
  if (written.starts_with("~/") && home != nullptr) written.replace(0, 1, home);
  Entry& entry = *entry_->child(key);
  std::filesystem::path joined = entry.folder / written;
  // The resolved scenario must mean the same wherever it is saved.
  entry.value = std::filesystem::absolute(joined).string();
  return joined;
}

std::size_t Table::choice(std::string_view key, std::string_view fallback,
                          const std::vector<std::string>& names) const {
  trace_key(*entry_, name_, key, "choice", fallback, fmt::join(names, "\t"));
  const std::size_t position = position_in(key, text(key, fallback), names);
  entry_->child(key)->value = names[position];
  return position;
}

std::vector<std::string> Table::choices(std::string_view key,
                                        const std::vector<std::string>& fallback,
                                        const std::vector<std::string>& names) const {
  trace_key(*entry_, name_, key, "choices", fmt::join(fallback, " "), fmt::join(names, "\t"));
  if (!has(key)) return fallback;
  if (has_text(key)) return {names[choice(key, "", names)]};
  const Entry& entry = take(key, Entry::ListTag{});
  if (!entry.is_list()) fail(key, mismatch("a list of names in quotes", entry));
  if (entry.children.empty()) fail(key, "is empty");
  std::vector<std::string> chosen;
  for (const Entry& item : entry.children) {
    const auto* written = std::get_if<std::string>(&item.value);
    if (written == nullptr) fail(key, mismatch("a name in quotes", item));
    chosen.push_back(names[position_in(key, *written, names)]);
  }
  return chosen;
}

std::size_t Table::position_in(std::string_view key, const std::string& written,
                               const std::vector<std::string>& names) const {
  const std::string word = lowercase(trimmed(written));
  const auto found = std::find(names.begin(), names.end(), word);
  if (found != names.end()) return found - names.begin();
  const auto guess = nearest(word, names);
  fail(key, fmt::format("\"{}\" is not known{} Choose {}", written,
                        guess ? fmt::format("; did you mean \"{}\"?", *guess) : ".",
                        listed(names, "or")));
}

}  // namespace ringfault
