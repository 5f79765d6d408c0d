#pragma once

#include <string>

#include "ringfault/core/error.hpp"
#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/scenario/document.hpp"

namespace ringfault::cli {

// Whether the scenario in a results file is the `wanted` one. An earlier release may have stored
// it without keys that have a default today, so `resolve` reads it again.
inline bool resolves_to(const std::string& stored, const std::string& file_name,
                        const std::string& wanted, FunctionRef<std::string(Document&)> resolve) {
  if (stored == wanted) return true;
  try {
    Document document = Document::parse(stored, file_name);
    return resolve(document) == wanted;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace ringfault::cli
