#pragma once

#include <map>
#include <string>
#include <vector>

#include "ringfault/inject/site.hpp"

namespace ringfault::python {

// A parameter or a module.
struct ModelPlace {
  std::string name;
  // 0 for a module, whose sizes show only when it runs.
  std::int64_t count = 0;
  // Whether a fault that names no tensor may land here.
  bool usual = true;
};

// By the name of the site.
using ModelPlaces = std::map<std::string, std::vector<ModelPlace>>;

// The place that a fault's `tensor` names: exactly, or else in any letter case, or else by the end
// of one name.
const ModelPlace& place_named(const Table& table, Site site, const std::vector<ModelPlace>& places);

}  // namespace ringfault::python
