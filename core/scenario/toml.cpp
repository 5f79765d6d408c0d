#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "ringfault/core/error.hpp"
#include "ringfault/core/scenario/entry.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::scenario {
namespace {

constexpr int kDeepestNesting = 8;
constexpr std::size_t kLongestLine = 4096;

std::string place(const Source& source, std::size_t line) {
  return source.has_lines && line > 0 ? fmt::format("{}:{}", source.name, line) : source.name;
}

// The parser recurses on dotted keys without a limit of its own.
void refuse_long_lines(std::string_view text, const Source& source) {
  for (std::size_t start = 0, line = 1; start < text.size(); ++line) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    if (end - start > kLongestLine) {
      throw InputError(fmt::format("{}: the line is longer than the limit of {} bytes",
                                   place(source, line), kLongestLine));
    }
    start = end + 1;
  }
}

Entry::Value scalar_of(const toml::node& node, const std::string& origin) {
  if (const auto* value = node.as_boolean()) return value->get();
  if (const auto* value = node.as_integer()) return value->get();
  if (const auto* value = node.as_floating_point()) return value->get();
  if (const auto* value = node.as_string()) return value->get();
  throw InputError(origin + ": no key takes a date or a time; put text in quotes");
}

Entry entry_of(const toml::node& node, const Source& source, int depth) {
  Entry entry{.origin = place(source, depth == 0 ? 0 : node.source().begin.line),
              .folder = source.folder};
  if (depth > kDeepestNesting) {
    throw InputError(
        fmt::format("{}: nested deeper than the limit of {}", entry.origin, kDeepestNesting));
  }
  if (const auto* list = node.as_array()) {
    entry.value = Entry::ListTag{};
    for (const toml::node& item : *list)
      entry.children.push_back(entry_of(item, source, depth + 1));
  } else if (const auto* table = node.as_table()) {
    std::set<std::string> keys;
    for (const auto& [key, item] : *table) {
      Entry& child = entry.children.emplace_back(entry_of(item, source, depth + 1));
      child.key = lowercase(key.str());
      if (!keys.insert(child.key).second) {
        throw InputError(fmt::format("{}: '{}' is given twice, in different letter case",
                                     child.origin, child.key));
      }
    }
  } else {
    entry.value = scalar_of(node, entry.origin);
  }
  return entry;
}

toml::table toml_table(const Entry& entry);

template <class Insert>
void with_toml_value(const Entry& entry, const Insert& insert);

toml::array toml_array(const Entry& entry) {
  toml::array list;
  for (const Entry& item : entry.children) {
    with_toml_value(item, [&](auto value) { list.push_back(std::move(value)); });
  }
  return list;
}

template <class Insert>
void with_toml_value(const Entry& entry, const Insert& insert) {
  std::visit(
      [&]<class Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, Entry::TableTag>) {
          insert(toml_table(entry));
        } else if constexpr (std::is_same_v<Value, Entry::ListTag>) {
          insert(toml_array(entry));
        } else {
          insert(value);
        }
      },
      entry.value);
}

toml::table toml_table(const Entry& entry) {
  toml::table table;
  for (const Entry& child : entry.children) {
    with_toml_value(child, [&](auto value) { table.insert(child.key, std::move(value)); });
  }
  return table;
}

}  // namespace

Entry parse_toml(std::string_view text, const Source& source) {
  refuse_long_lines(text, source);
  try {
    return entry_of(toml::parse(text), source, 0);
  } catch (const toml::parse_error& error) {
    const bool twice = error.description().find("redefine existing table") != std::string::npos;
    throw InputError(fmt::format("{}: not valid TOML: {}{}",
                                 place(source, error.source().begin.line), error.description(),
                                 twice ? "; make one table of the two" : ""));
  }
}

std::string to_toml(const Entry& root) {
  std::ostringstream text;
  text << toml::toml_formatter(toml_table(root), toml::format_flags::allow_unicode_strings) << '\n';
  return text.str();
}

}  // namespace ringfault::scenario
