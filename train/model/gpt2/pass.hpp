#pragma once

#include "ringfault/train/model/gpt2/activations.hpp"
#include "ringfault/train/model/gpt2/layout.hpp"

namespace ringfault {

class Gpt2Pass final : public ModelPass {
 public:
  Gpt2Pass(const Gpt2Layout& layout, const Backend& backend, Allocate allocate)
      : layout_(layout), at_(layout.shape, backend, allocate) {}

  void forward(const Inputs& in, Tensor loss) const override;
  void backward(const Inputs& in, Tensor gradient) const override;

 private:
  // The two terms that a layer norm adds up as it reads its input. The first norm has no branch.
  struct Residual {
    Tensor stream, branch;
  };

  Tensor part(int parameter, Tensor flat) const { return layout_.parameters[parameter].in(flat); }
  void norm(const Inputs& in, Gpt2Layout::Norm layer, Residual input,
            const Gpt2Activations::Norm& at) const;
  void linear(const Inputs& in, Gpt2Layout::Linear layer, Tensor input, Tensor output) const;
  void norm_backward(const Inputs& in, Gpt2Layout::Norm layer, const Gpt2Activations::Norm& at,
                     Tensor gradient) const;
  void linear_backward(const Inputs& in, Gpt2Layout::Linear layer, Tensor input, Tensor d_output,
                       Tensor d_input, Tensor gradient) const;
  void block_backward(const Inputs& in, const Gpt2Layout::Block& block,
                      const Gpt2Activations::Block& at, Tensor gradient) const;

  const Gpt2Layout& layout_;
  Gpt2Activations at_;
};

}  // namespace ringfault
