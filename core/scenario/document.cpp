#include "ringfault/core/scenario/document.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"
#include "ringfault/core/scenario/entry.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault {

using scenario::Entry;

namespace {

constexpr std::size_t kLargestScenario = 256 << 10;
constexpr std::size_t kMostKeyParts = 8;

std::vector<std::string> key_parts(std::string_view dotted) {
  std::vector<std::string> parts(1);
  for (const char letter : lowercase(trimmed(dotted))) {
    if (letter == '.' || letter == '[') {
      parts.emplace_back();
    } else if (letter != ']') {
      parts.back() += letter;
    }
  }
  return parts;
}

Entry value_of(std::string_view written, const std::string& origin) {
  try {
    Entry root = scenario::parse_toml(fmt::format("value = {}", written),
                                      {.name = origin, .has_lines = false});
    if (root.children.size() == 1) return std::move(root.children.front());
  } catch (const InputError&) {
    if (written.starts_with('[') || written.starts_with('{')) throw;
  }
  return {.value = std::string(written), .origin = origin};
}

// The child that `part` names, added if need be. One past the end of a list appends to it.
Entry& descend(Entry& parent, const std::string& part, const std::string& origin) {
  std::size_t index = 0;
  const char* const end = part.data() + part.size();
  const auto parsed = std::from_chars(part.data(), end, index);
  const bool is_index = parsed.ec == std::errc() && parsed.ptr == end;
  if (is_index && parent.is_table() && parent.children.empty()) parent.value = Entry::ListTag{};
  if (parent.is_table()) {
    Entry* child = parent.child(part);
    return child != nullptr ? *child
                            : parent.children.emplace_back(Entry{.key = part, .origin = origin});
  }
  if (!parent.is_list())
    throw InputError(fmt::format("{}: '{}' is a single value, so it has no keys of its own", origin,
                                 parent.key));
  if (!is_index || index > parent.children.size()) {
    throw InputError(
        fmt::format("{}: '{}' is a list of {}; choose one by its number from 0, as in {}.0", origin,
                    parent.key, counted(std::ssize(parent.children), "item"), parent.key));
  }
  if (index == parent.children.size()) parent.children.push_back({.origin = origin});
  return *std::next(parent.children.begin(), static_cast<std::ptrdiff_t>(index));
}

std::string advice(const Entry& root, const Entry& table, const std::string& key) {
  for (const Entry& other : root.children) {
    if (std::count(other.known_keys.begin(), other.known_keys.end(), key) > 0) {
      if (const auto guess = nearest(key, table.known_keys)) {
        return fmt::format("did you mean '{}', or '{}' under [{}]?", *guess, key, other.key);
      }
      return fmt::format("it belongs under [{}]", other.key);
    }
  }
  if (const auto guess = nearest(key, table.known_keys)) {
    return fmt::format("did you mean '{}'?", *guess);
  }
  if (std::count(root.known_keys.begin(), root.known_keys.end(), key) > 0) {
    return "it belongs at the top level, before the first table";
  }
  return fmt::format("the keys here are {}", listed(table.known_keys));
}

void refuse_unread(const Entry& root, const Entry& entry, const std::string& name) {
  std::size_t index = 0;
  for (const Entry& child : entry.children) {
    if (entry.is_list()) {
      refuse_unread(root, child, fmt::format("{}[{}]", name, index++));
      continue;
    }
    const std::string child_name = name.empty() ? child.key : name + "." + child.key;
    if (!child.read) {
      throw InputError(fmt::format("{}: unknown key '{}'; {}", child.origin, child_name,
                                   advice(root, entry, child.key)));
    }
    refuse_unread(root, child, child_name);
  }
}

}  // namespace

Document::Document(std::unique_ptr<Entry> root) : root_(std::move(root)) {}
Document::Document(Document&& other) noexcept = default;
Document& Document::operator=(Document&& other) noexcept = default;
Document::~Document() = default;

Document Document::load(const std::filesystem::path& path) {
  return parse(text_of(path), path);
}

std::string Document::text_of(const std::filesystem::path& path) {
  return read_text_file(path, kLargestScenario);
}

Document Document::parse(std::string_view text, const std::filesystem::path& path) {
  return Document(std::make_unique<Entry>(
      scenario::parse_toml(text, {.name = path.string(), .folder = path.parent_path()})));
}

void Document::set(std::string_view assignment, std::string_view flag) {
  const std::string origin = fmt::format("{} {}", flag, assignment);
  const std::size_t equals = assignment.find('=');
  const std::vector<std::string> parts = key_parts(assignment.substr(0, equals));
  if (equals == std::string_view::npos || parts.size() > kMostKeyParts ||
      std::count(parts.begin(), parts.end(), "") > 0) {
    throw InputError(origin + ": expected table.key=value");
  }
  Entry* entry = root_.get();
  for (const std::string& part : parts) entry = &descend(*entry, part, origin);
  Entry replacement = value_of(trimmed(assignment.substr(equals + 1)), origin);
  replacement.key = entry->key;
  *entry = std::move(replacement);
}

Table Document::root() {
  return {*root_, ""};
}

void Document::refuse_unknown_keys() const {
  refuse_unread(*root_, *root_, "");
}

std::string Document::resolved() const {
  return scenario::to_toml(*root_);
}

}  // namespace ringfault
