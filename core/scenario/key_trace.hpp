#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "ringfault/core/scenario/entry.hpp"

namespace ringfault::scenario {

// If the variable RINGFAULT_TRACE_KEYS is set, this prints a line on stderr for a key that a reader
// asks for. The pages in docs/reference/ are generated from these lines. The `details` are the
// key's default, and then its range or its allowed names.
template <class... Details>
void trace_key(Entry& table, std::string_view table_name, std::string_view key,
               std::string_view type, Details&&... details) {
  static const bool is_on = std::getenv("RINGFAULT_TRACE_KEYS") != nullptr;
  if (!is_on) return;
  std::string line = fmt::format("key\t{}\t{}\t{}\t{}\t{}", table.origin, table_name, key,
                                 table.child(key) == nullptr ? "absent" : "present", type);
  ((line += fmt::format("\t{}", std::forward<Details>(details))), ...);
  fmt::print(stderr, "{}\n", line);
}

}  // namespace ringfault::scenario
