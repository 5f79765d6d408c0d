#include "ringfault/inject/unit_targets.hpp"

#include <fnmatch.h>

#include "ringfault/inject/execution_unit.hpp"

namespace ringfault {

std::vector<Target> read_unit_targets(const Table& fault, const TrainingConfig& config) {
  using enum Role;
  if (read_only_matrix_unit(fault) && config.shape.activations == DType::f32 &&
      config.math == Math::exact) {
    fault.fail("part",
               "this model's fp32 products run on the vector units; the matrix unit needs "
               "model.precision = \"bf16\"");
  }
  const Layout& layout = config.layout;
  const std::vector<Role> roles =
      read_roles(fault, {forward, recomputed, backward, weight_gradient});
  std::string pattern = plain_name(fault.text("tensor", "*"));
  if (pattern.ends_with(".weight")) pattern.erase(pattern.rfind('.'));
  std::vector<std::string> names;
  std::vector<Target> targets;
  bool is_named = false;
  for (int index = 0; index < std::ssize(layout.modules); ++index) {
    const Module& module = layout.modules[index];
    if (!module.is_product()) continue;
    names.push_back(module.name);
    if (fnmatch(pattern.c_str(), module.name.c_str(), 0) != 0) continue;
    is_named = true;
    for (const Role role : roles) {
      if (!module.plays(role)) continue;
      targets.push_back({.site = Site::unit,
                         .type = config.shape.activations,
                         .name = module.name,
                         .tensor = index,
                         .size = layout.output_of(module, role).count(),
                         .roles = {role}});
    }
  }
  if (!is_named) refuse_tensor(fault, Site::unit, names);
  if (targets.empty()) {
    fault.fail("during",
               "leaves no product: only a linear layer has a weight's gradient, and only "
               "model.recompute has a block recomputed");
  }
  return targets;
}

}  // namespace ringfault
