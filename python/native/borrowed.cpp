#include "ringfault/python/native/borrowed.hpp"

namespace ringfault::python {
namespace {

BackendKind backend_named(const std::string& kind) {
  if (kind == "cpu") return BackendKind::cpu;
  if (kind == "cuda") return BackendKind::cuda;
  if (kind == "cuda-emulated") return BackendKind::cuda_emulated;
  throw InputError("there are no kernels for the device '" + kind +
                   "'; there are for cpu, cuda and cuda-emulated");
}

bool is_contiguous(const nb::ndarray<>& array) {
  std::int64_t expected = 1;
  for (std::size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) > 1 && array.stride(axis) != expected) return array.size() == 0;
    expected *= static_cast<std::int64_t>(array.shape(axis));
  }
  return true;
}

DType type_of(const nb::ndarray<>& array) {
  constexpr nb::dlpack::dtype kBf16{static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat), 16,
                                    1};
  if (array.dtype() == nb::dtype<float>()) return DType::f32;
  return array.dtype() == kBf16 ? DType::bf16 : DType::byte;
}

}  // namespace

BorrowedDevice::BorrowedDevice(const std::string& kind, int ordinal, std::uintptr_t stream)
    : is_gpu_(kind == "cuda"),
      ordinal_(ordinal),
      device_(open_backend(backend_named(kind))->open_in(ordinal, std::bit_cast<void*>(stream))) {}

bool BorrowedDevice::holds(int type, int id) const {
  if (is_gpu_) return type == nb::device::cuda::value && id == ordinal_;
  return type == nb::device::cpu::value || type == nb::device::cuda_host::value;
}

Borrowed::Borrowed(nb::object device, nb::ndarray<> array)
    : owner_(std::move(device)), array_(std::move(array)) {
  const auto& borrowed = nb::cast<const BorrowedDevice&>(owner_);
  if (!borrowed.holds(array_.device_type(), array_.device_id()))
    throw nb::value_error("the tensor is not on that device");
  if (!is_contiguous(array_)) throw nb::value_error("the tensor is not contiguous");
  device_ = &borrowed.get();
  const DType type = type_of(array_);
  tensor_ = {Address{reinterpret_cast<std::uintptr_t>(array_.data())},
             static_cast<std::int64_t>(array_.nbytes()) / bytes_per_element(type), type};
}

Tensor tensor_in(const RawTensor& raw) {
  const auto& [address, count, type] = raw;
  if (count < 0 || type > static_cast<std::uint8_t>(DType::byte))
    throw nb::value_error("that is not a tensor");
  // FSDP frees the memory of a tensor and keeps its shape.
  if (address == 0 && count > 0) throw nb::value_error("the tensor has no memory of its own");
  return {Address{address}, count, static_cast<DType>(type)};
}

Tensor words_at(std::uintptr_t address, std::int64_t bytes) {
  if (address % 8 != 0) throw nb::value_error("the memory is not aligned to 8 bytes");
  return tensor_in({address, bytes, static_cast<std::uint8_t>(DType::byte)});
}

void require_floats(Tensor tensor) {
  if (tensor.type != DType::f32 && tensor.type != DType::bf16)
    throw nb::value_error("the tensor is neither fp32 nor bf16");
}

std::int64_t elements_in(std::span<const op::Listed> list) {
  std::int64_t elements = 0;
  for (const op::Listed& input : list) elements += input.values.count;
  return elements;
}

}  // namespace ringfault::python
