#include "ringfault/python/native/faults/model_unit.hpp"

#include <fnmatch.h>

#include <charconv>
#include <string_view>
#include <utility>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::python {
namespace {

// Every unit has a whole tile in a product of this shape.
constexpr MatrixShape kAnyProduct{1 << 20, 1 << 20};

std::optional<std::int64_t> product_number(std::string_view name) {
  constexpr std::string_view kPrefix = "product.";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  std::int64_t number = 0;
  const char* last = name.data() + name.size();
  const auto [end, error] = std::from_chars(name.data() + kPrefix.size(), last, number);
  return error == std::errc() && end == last && number >= 0 ? std::optional(number) : std::nullopt;
}

}  // namespace

ModelUnit::ModelUnit(Table fault, RandomStream random)
    : only_matrix_unit(read_only_matrix_unit(fault)), fault_(std::move(fault)), random_(random) {
  const ExecutionUnit with_any_products(fault_, {kAnyProduct}, random_);
  if (fault_.has("scope")) fault_.choice("scope", "hardware", {"hardware"});
}

std::string ModelUnit::find_products(const std::vector<ModelPlace>& places) {
  std::string pattern = lowercase(trimmed(fault_.text("tensor", "*")));
  product = product_number(pattern);
  if (product || pattern == "*") return pattern;
  std::vector<std::string>& found = modules.emplace();
  if (pattern.find_first_of("*?[") == std::string::npos)
    return found.emplace_back(place_named(fault_, Site::unit, places).name);
  if (pattern.ends_with(".weight")) pattern.erase(pattern.rfind('.'));
  for (const ModelPlace& place : places) {
    // As with a name, the end is enough.
    if (fnmatch(("*." + pattern).c_str(), ("." + lowercase(place.name)).c_str(), 0) == 0)
      found.push_back(place.name);
  }
  if (found.empty()) fault_.fail("tensor", "\"" + pattern + "\" matches no module of the model");
  return pattern;
}

void ModelUnit::choose(std::vector<MatrixShape> products) {
  invariant(!products.empty(), "a unit is chosen for at least one product");
  chosen_.emplace(fault_, std::move(products), random_);
}

const ExecutionUnit& ModelUnit::chosen() const {
  if (!chosen_) throw RunError("the fault's unit has not been chosen yet");
  return *chosen_;
}

}  // namespace ringfault::python
