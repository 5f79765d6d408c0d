#include "ringfault/train/model/layout.hpp"

#include <algorithm>

namespace ringfault {

int Layout::add_parameter(std::string name, std::vector<std::int64_t> dimensions) {
  std::int64_t count = 1;
  for (const std::int64_t dimension : dimensions) count *= dimension;
  parameters.push_back({std::move(name), std::move(dimensions), parameter_count, count});
  parameter_count += count;
  return static_cast<int>(parameters.size()) - 1;
}

int Layout::add_product(std::string name, std::int64_t inputs, std::int64_t outputs,
                        std::optional<int> weight) {
  products.push_back({std::move(name), tokens * outputs, tokens * inputs});
  if (weight) {
    longest_product_side = std::max({longest_product_side, tokens, inputs, outputs});
    weight_gradient_rows += parameters[*weight].dimensions.front();
  }
  return static_cast<int>(products.size()) - 1;
}

}  // namespace ringfault
