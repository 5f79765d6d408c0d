#pragma once

#include <optional>

#include "ringfault/inject/execution_unit.hpp"
#include "ringfault/python/native/faults/model_place.hpp"

namespace ringfault::python {

// The part of a fault that only the site `unit` has. A PyTorch model shows the shapes of its
// products only when it runs, so the unit is chosen then.
class ModelUnit {
 public:
  // Refuses the keys that are wrong for any model.
  ModelUnit(Table fault, RandomStream random);

  // Reads `tensor`, sets `modules` or `product`, and returns the name for messages.
  std::string find_products(const std::vector<ModelPlace>& places);
  // Draws the unit and its place in a tile, for products with these shapes.
  void choose(std::vector<MatrixShape> products);
  // Only after choose().
  const ExecutionUnit& chosen() const;

  bool only_matrix_unit;
  // The modules whose products are struck. Without it, all products are.
  std::optional<std::vector<std::string>> modules;
  // For "product.N": the number of the one product of each pass that is struck.
  std::optional<std::int64_t> product;

 private:
  Table fault_;
  RandomStream random_;
  std::optional<ExecutionUnit> chosen_;
};

}  // namespace ringfault::python
