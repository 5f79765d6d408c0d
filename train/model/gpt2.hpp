#pragma once

#include "ringfault/train/model/activations.hpp"
#include "ringfault/train/model/layout.hpp"

namespace ringfault {

// What an operation is to the model.
struct OperationLabel {
  enum class Role : std::uint8_t { other, forward_product, backward_product };

  Role role = Role::other;
  // For a product: its index in Layout::products, and what it writes.
  int product = -1;
  Tensor output;
};

// GPT-2's forward and backward pass, as a sequence of operations that it hands to `emit`.
class Gpt2 {
 public:
  using Emit = FunctionRef<void(const OperationLabel&, const Operation&)>;

  Gpt2(const Layout& layout, const Activations& activations, Tensor weights, Emit emit)
      : layout_(layout), at_(activations), weights_(weights), emit_(emit) {}

  // Runs on Activations::batch, and writes the mean loss as one float.
  void forward(Tensor loss) const;
  // After forward(). Overwrites all of `gradient`.
  void backward(Tensor gradient) const;

 private:
  // A sum that the next layer norm takes as it reads; the first has no branch.
  struct Residual {
    Tensor stream, branch;
  };

  Tensor part(int parameter, Tensor flat) const { return layout_.parameters[parameter].in(flat); }
  void norm(Layout::Norm layer, Residual input, const Activations::Norm& at) const;
  void linear(Layout::Linear layer, Tensor input, Tensor output) const;
  void norm_backward(Layout::Norm layer, const Activations::Norm& at, Tensor gradient) const;
  void linear_backward(Layout::Linear layer, Tensor input, Tensor d_output, Tensor d_input,
                       Tensor gradient) const;
  void block_backward(const Layout::Block& block, const Activations::Block& at,
                      Tensor gradient) const;

  const Layout& layout_;
  const Activations& at_;
  Tensor weights_;
  Emit emit_;
};

}  // namespace ringfault
