#include "ringfault/inject/product_output.hpp"

#include "ringfault/core/number_formats.hpp"
#include "ringfault/inject/elements.hpp"

namespace ringfault {

void change_output(Device& device, const op::MatMul* product, FunctionRef<void()> change) {
  if (product == nullptr || product->checksums.a_sums.empty()) return change();
  const op::ProductChecksums& taken = product->checksums;
  const auto read = [&](Tensor tensor) { return read_elements(device, tensor, {0, tensor.count}); };
  const auto sum_the_output = [&] {
    device.run(
        op::SegmentSums{product->out, taken.sums, taken.squares, product->rows, product->columns});
    return read(taken.sums);
  };
  std::vector<float> sums = read(taken.sums);
  const std::vector<float> before = sum_the_output();
  change();
  const std::vector<float> after = sum_the_output();
  // An fp32 output is the accumulators themselves.
  if (product->out.type == DType::f32) return;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    if (bits_of(after[i]) != bits_of(before[i]))
      sums[i] = canonical(sums[i] + (after[i] - before[i]));
  }
  device.upload(taken.sums, std::as_bytes(std::span(sums)));
}

}  // namespace ringfault
