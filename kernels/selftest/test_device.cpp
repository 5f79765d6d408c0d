#include "ringfault/kernels/selftest/test_device.hpp"

#include <algorithm>
#include <array>

namespace ringfault::selftest {
namespace {

constexpr char kGuardByte = '\xFE';

constexpr std::array<std::uint32_t, 8> kHostileBits{0xFFC12345, 0x7F810001, 0x7F800000, 0xFF800000,
                                                    0x00012345, 0x80000000, 0x7F7F0000, 0xE0AD0000};

}  // namespace

Tensor TestDevice::place(DType type, std::span<const std::byte> bytes) {
  const std::int64_t size = std::ssize(bytes);
  const std::vector<char> guards(size + 2 * guard_bytes_, kGuardByte);
  tensors_.push_back({Buffer(*device_, DType::byte, std::ssize(guards)), type});
  const Tensor whole = tensors_.back().buffer.tensor();
  const Tensor inner = whole.slice(guard_bytes_, size);
  device_->upload(whole, std::as_bytes(std::span(guards)));
  device_->upload(inner, bytes);
  return {inner.address, size / bytes_per_element(type), type};
}

Tensor TestDevice::holding(const std::vector<float>& values, DType type) {
  if (type == DType::f32) return place(type, std::as_bytes(std::span(values)));
  std::vector<Bf16> halves(values.size());
  std::transform(values.begin(), values.end(), halves.begin(),
                 [](float value) { return static_cast<Bf16>(bits_of(value) >> 16U); });
  return place(type, std::as_bytes(std::span(halves)));
}

Tensor TestDevice::input(DType type, std::int64_t count) {
  std::vector<float> values(count);
  for (float& value : values) value = random_.normal(next_draw());
  // Few enough that most results stay finite.
  for (std::int64_t i = 0; values_ == Values::hostile && i < std::min<std::int64_t>(count / 8, 4);
       ++i) {
    const std::uint32_t bits = kHostileBits[random_.below(kHostileBits.size(), next_draw())];
    values[random_.below(count, next_draw())] = float_of(bits);
  }
  return holding(values, type);
}

Tensor TestDevice::tokens(std::int64_t count, std::int64_t vocabulary) {
  std::vector<std::uint32_t> ids(count);
  for (std::uint32_t& id : ids) id = random_.below(vocabulary, next_draw());
  return place(DType::u32, std::as_bytes(std::span(ids)));
}

Tensor TestDevice::output(DType type, std::int64_t count) {
  return place(type, std::vector(count * bytes_per_element(type), std::byte{0xFF}));
}

Tensor TestDevice::scratch(std::int64_t count) {
  const Tensor tensor = output(DType::f32, count);
  tensors_.back().compared = false;
  return tensor;
}

std::vector<std::string> TestDevice::results() {
  const std::string guard(guard_bytes_, kGuardByte);
  std::vector<std::string> contents;
  for (const Guarded& tensor : tensors_) {
    std::string bytes(tensor.buffer.tensor().count, '\0');
    device_->download(tensor.buffer.tensor(), std::as_writable_bytes(std::span(bytes)));
    if (!bytes.starts_with(guard) || !bytes.ends_with(guard)) {
      throw RunError("an operation wrote outside its tensors");
    }
    if (tensor.compared)
      contents.push_back(bytes.substr(guard_bytes_, bytes.size() - 2 * guard_bytes_));
  }
  return contents;
}

std::vector<DType> TestDevice::result_types() const {
  std::vector<DType> types;
  for (const Guarded& tensor : tensors_) {
    if (tensor.compared) types.push_back(tensor.type);
  }
  return types;
}

}  // namespace ringfault::selftest
