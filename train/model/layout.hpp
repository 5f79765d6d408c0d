#pragma once

#include <string>
#include <vector>

#include "ringfault/core/ids.hpp"
#include "ringfault/kernels/tensor.hpp"

namespace ringfault {

// A named tensor inside the one flat tensor of all weights. Gradient and optimizer state have the
// same layout.
struct Parameter {
  // Hugging Face's name and dimensions.
  std::string name;
  std::vector<std::int64_t> dimensions;
  std::int64_t offset = 0;
  std::int64_t count = 0;

  Tensor in(Tensor flat) const { return flat.slice(offset, count); }
};

// A named part of the model, which maps `inputs` values of each token to `outputs` values. Faults
// and alarms go by these names.
struct Module {
  enum class Kind : std::uint8_t { linear, attention, norm, activation_function };

  bool is_product() const { return kind == Kind::linear || kind == Kind::attention; }
  // Whether its input stays in memory from the forward to the backward pass.
  bool saves_its_input() const { return !is_recomputed || starts_block; }
  bool plays(Role role) const {
    return role == Role::recomputed ? is_recomputed
                                    : role != Role::weight_gradient || kind == Kind::linear;
  }

  std::string name;
  Kind kind = Kind::linear;
  std::int64_t inputs = 0, outputs = 0;
  // Whether a linear module's weight is [outputs, inputs], and not [inputs, outputs].
  bool is_transposed = false;
  bool is_recomputed = false, starts_block = false;
};

struct MatrixShape {
  std::int64_t rows = 0, columns = 0;

  std::int64_t count() const { return rows * columns; }
};

// A model's parameters and modules, each in the order in which the model added them.
struct Layout {
  // Returns the index of the new entry.
  int add_parameter(std::string name, std::vector<std::int64_t> dimensions);
  // The matrix that a module writes in that role.
  MatrixShape output_of(const Module& module, Role role) const;

  // In one micro-batch.
  std::int64_t tokens = 0;
  std::vector<Parameter> parameters;
  std::vector<Module> modules;
  std::int64_t parameter_count = 0;
};

}  // namespace ringfault
