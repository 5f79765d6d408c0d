#pragma once

#include <string>

#include "ringfault/core/error.hpp"
#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/scenario/document.hpp"

namespace ringfault::cli {

// The scenario that a results file holds, as this release must read it.
inline Document stored_scenario(const std::string& text, const std::string& file_name) {
  Document document = Document::parse(text, file_name);
  // Release 0.3.0 left `retests` out where it did none.
  const Table recovery = document.root().table("recovery");
  if (recovery.has("window") && !recovery.has("retests") && recovery.boolean("enabled", true))
    document.set("recovery.retests=0", file_name);
  return document;
}

// Whether the scenario in a results file is the `wanted` one. An earlier release may have stored
// it without keys that have a default today, so `resolve` reads it again.
inline bool resolves_to(const std::string& stored, const std::string& file_name,
                        const std::string& wanted, FunctionRef<std::string(Document&)> resolve) {
  if (stored == wanted) return true;
  try {
    Document document = stored_scenario(stored, file_name);
    if (resolve(document) == wanted) return true;
    if (document.root().table("recovery").boolean("enabled", true)) return false;
    // That release also gave every job without recovery another window, which had no effect.
    Document again = stored_scenario(stored, file_name);
    again.set("recovery.window=ledger", file_name);
    return resolve(again) == wanted;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace ringfault::cli
