#pragma once

#include "ringfault/train/model/gpt2/layout.hpp"
#include "ringfault/train/model/model.hpp"

namespace ringfault {

class Gpt2 final : public Model {
 public:
  explicit Gpt2(const ModelShape& shape) : layout_(shape) {}

  const Layout& layout() const override { return layout_; }
  const Parameter& token_table() const override { return layout_.parameters[layout_.token_table]; }
  void draw_initial_weights(std::uint64_t seed, const Parameter& parameter, std::int64_t first,
                            std::span<float> values) const override;
  std::unique_ptr<const ModelPass> make_pass(const Backend& backend,
                                             Allocate allocate) const override;

 private:
  Gpt2Layout layout_;
};

}  // namespace ringfault
