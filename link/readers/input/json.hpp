#pragma once

#include <vector>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/link/readers/input/source.hpp"

namespace ringfault::readers {

// JSON as tools really write it: a key may come twice, and a number may be NaN.
struct Json {
  enum class Kind : std::uint8_t { scalar, array, object };

  // The first member of that name, or an empty scalar.
  const Json& operator[](std::string_view name) const;
  // Of its items.
  std::vector<std::string_view> texts() const;
  // The same, with commas between.
  std::string joined() const;
  bool is_scalar() const { return kind == Kind::scalar; }
  bool is_object() const { return kind == Kind::object; }

  std::string key;
  // Of a scalar, as it is written. Empty for null.
  std::string text;
  std::vector<Json> items;
  Kind kind = Kind::scalar;
};

bool starts_json(std::string_view line);

struct JsonDocument {
  Json root;
  // Why it breaks off, if it does; `root` then has what came before.
  std::string complaint;
  // What follows it on its last line, or all of the line at which it breaks off.
  std::string_view rest;
};

// Reads one document that starts with `first` and goes on in the source. `consume` sees each object
// in an array, and one that it takes is not kept: so a long list needs no memory.
JsonDocument read_json(std::string_view first, Source& source,
                       FunctionRef<bool(const Json&)> consume);

}  // namespace ringfault::readers
