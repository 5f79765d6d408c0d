#include "ringfault/inject/elements.hpp"

#include <algorithm>

namespace ringfault {
namespace {

constexpr std::int64_t kElementsAtOnce = 1 << 16;

template <class Stored>
std::vector<float> read_stored(Device& device, Tensor tensor, Elements elements) {
  std::vector<Stored> stored(elements.span());
  device.download(tensor.slice(elements.index, elements.span()),
                  std::as_writable_bytes(std::span(stored)));
  std::vector<float> values(elements.count);
  for (std::int64_t i = 0; i < elements.count; ++i) values[i] = widen(stored[i * elements.stride]);
  return values;
}

}  // namespace

std::vector<float> read_elements(Device& device, Tensor tensor, Elements elements) {
  return tensor.type == DType::bf16 ? read_stored<Bf16>(device, tensor, elements)
                                    : read_stored<float>(device, tensor, elements);
}

void write_elements(Device& device, Tensor tensor, Elements elements, std::span<const float> values,
                    Corruption::Log log) {
  const auto stored = [&](std::int64_t i) {
    return bits_of(tensor.type == DType::bf16 ? widen(narrow<Bf16>(values[i])) : values[i]);
  };
  corrupt_elements(device, tensor, elements, 0, stored, log);
}

void corrupt_elements(Device& device, Tensor tensor, Elements elements, std::uint32_t keep,
                      FunctionRef<std::uint32_t(std::int64_t)> pattern, Corruption::Log log) {
  for (std::int64_t done = 0; done < elements.count; done += kElementsAtOnce) {
    const Elements piece{elements.index + done * elements.stride,
                         std::min(kElementsAtOnce, elements.count - done), elements.stride};
    std::vector<std::uint32_t> patterns(piece.count);
    for (std::int64_t i = 0; i < piece.count; ++i) patterns[i] = pattern(done + i);
    const Buffer device_patterns(device, DType::u32, piece.count);
    const Buffer device_log(device, DType::f32, 2 * piece.count);
    device.upload(device_patterns.tensor(), std::as_bytes(std::span(patterns)));
    device.run(op::Corrupt{tensor.slice(piece.index, piece.span()), device_patterns.tensor(),
                           device_log.tensor(), piece.stride, keep});
    std::vector<float> values(2 * piece.count);
    device.download(device_log.tensor(), std::as_writable_bytes(std::span(values)));
    for (std::int64_t i = 0; i < piece.count; ++i)
      log({piece.index + i * piece.stride, values[2 * i], values[2 * i + 1]});
  }
}

}  // namespace ringfault
