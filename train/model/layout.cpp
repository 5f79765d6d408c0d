#include "ringfault/train/model/layout.hpp"

namespace ringfault {

int Layout::add_parameter(std::string name, std::vector<std::int64_t> dimensions) {
  std::int64_t count = 1;
  for (const std::int64_t dimension : dimensions) count *= dimension;
  parameters.push_back({std::move(name), std::move(dimensions), parameter_count, count});
  parameter_count += count;
  return static_cast<int>(parameters.size()) - 1;
}

MatrixShape Layout::output_of(const Module& module, Role role) const {
  if (role != Role::weight_gradient)
    return {tokens, role == Role::backward ? module.inputs : module.outputs};
  return module.is_transposed ? MatrixShape{module.outputs, module.inputs}
                              : MatrixShape{module.inputs, module.outputs};
}

}  // namespace ringfault
