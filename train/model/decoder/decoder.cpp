#include "ringfault/train/model/decoder/decoder.hpp"

#include <algorithm>
#include <cmath>

#include "ringfault/core/random.hpp"
#include "ringfault/train/model/decoder/pass.hpp"

namespace ringfault {

void Decoder::draw_initial_weights(std::uint64_t seed, const Parameter& parameter,
                                   std::int64_t first, std::span<float> values) const {
  if (parameter.dimensions.size() == 1) {
    std::fill(values.begin(), values.end(), parameter.name.ends_with(".weight") ? 1.0F : 0.0F);
    return;
  }
  float deviation = 0.02F;
  // Each layer adds two projections to the residual stream, whose variance should not grow.
  if (parameter.name.ends_with("c_proj.weight") || parameter.name.ends_with("o_proj.weight") ||
      parameter.name.ends_with("down_proj.weight")) {
    deviation /= std::sqrt(static_cast<float>(2 * layout_.blocks.size()));
  }
  const RandomStream random(seed, Purpose::initial_weights);
  std::int64_t index = parameter.offset + first;
  for (float& value : values) value = deviation * random.normal({.index = index++});
}

std::unique_ptr<const ModelPass> Decoder::make_pass(const Backend& backend,
                                                    Allocate allocate) const {
  return std::make_unique<DecoderPass>(layout_, backend, allocate);
}

}  // namespace ringfault
