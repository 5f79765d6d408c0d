#include "ringfault/python/native/faults/model_place.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/inject/target.hpp"

namespace ringfault::python {

const ModelPlace& place_named(const Table& table, Site site,
                              const std::vector<ModelPlace>& places) {
  std::string written(trimmed(table.text("tensor", "")));
  if (names_a_module(site) && written.ends_with(".weight")) written.erase(written.rfind('.'));
  const std::string lower = lowercase(written);
  std::vector<std::string> names, endings;
  for (const ModelPlace& place : places) {
    if (place.name == written) return place;
    names.push_back(place.name);
  }
  for (const ModelPlace& place : places) {
    const std::string name = lowercase(place.name);
    if (name == lower) return place;
    if (name.ends_with("." + lower) || "module." + name == lower) endings.push_back(place.name);
  }
  if (endings.empty()) refuse_tensor(table, site, names);
  if (endings.size() > 1)
    table.fail("tensor", fmt::format("\"{}\" could be {}", written, listed(endings, "or")));
  return *std::ranges::find(places, endings.front(), &ModelPlace::name);
}

}  // namespace ringfault::python
