#pragma once

#include "ringfault/train/model/decoder/layout.hpp"
#include "ringfault/train/model/model.hpp"

namespace ringfault {

// GPT-2 or Llama.
class Decoder final : public Model {
 public:
  explicit Decoder(const ModelShape& shape) : layout_(shape) {}

  const Layout& layout() const override { return layout_; }
  const Parameter& token_table() const override { return layout_.parameters.front(); }
  void draw_initial_weights(std::uint64_t seed, const Parameter& parameter, std::int64_t first,
                            std::span<float> values) const override;
  std::unique_ptr<const ModelPass> make_pass(const Backend& backend,
                                             Allocate allocate) const override;

 private:
  DecoderLayout layout_;
};

}  // namespace ringfault
