#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <memory>
#include <span>
#include <string>
#include <tuple>

#include "ringfault/kernels/backend.hpp"

namespace ringfault::python {

namespace nb = nanobind;

// A device of ours that works in a stream of the caller's.
class BorrowedDevice {
 public:
  // `kind` is "cpu", "cuda" or "cuda-emulated"; `stream` is a cudaStream_t of that GPU.
  BorrowedDevice(const std::string& kind, int ordinal, std::uintptr_t stream);

  Device& get() const { return *device_; }
  // Whether DLPack's device is this one.
  bool holds(int type, int id) const;

 private:
  bool is_gpu_;
  int ordinal_;
  std::unique_ptr<Device> device_;
};

// The caller's own memory, through DLPack. It keeps both that and the device alive.
class Borrowed {
 public:
  // The array must be contiguous and on that device.
  Borrowed(nb::object device, nb::ndarray<> array);

  Device& device() const { return *device_; }
  // Of type f32 or bf16 where the array is, and otherwise its bytes.
  Tensor tensor() const { return tensor_; }
  Tensor bytes() const { return {tensor_.address, tensor_.bytes(), DType::byte}; }

 private:
  nb::object owner_;
  nb::ndarray<> array_;
  Device* device_;
  Tensor tensor_;
};

// A contiguous tensor as its address, its number of elements and its DType's number. This is for
// the calls that the package makes for every gradient, where DLPack would cost more than a launch.
// The caller keeps the tensor alive, and makes sure that it is on the right device.
using RawTensor = std::tuple<std::uintptr_t, std::int64_t, std::uint8_t>;

// These throw a ValueError for memory that the kernels cannot use.
Tensor tensor_in(const RawTensor& raw);
Tensor words_at(std::uintptr_t address, std::int64_t bytes);
void require_floats(Tensor tensor);

std::int64_t elements_in(std::span<const op::Listed> list);

// Scratch memory in a PyTorch tensor, which allocate(bytes) returns. It may go as soon as the
// operation is queued, because PyTorch reuses it only for later work in the same stream.
class LentScratch {
 public:
  LentScratch(const nb::callable& allocate, std::int64_t bytes)
      : owner_(allocate(bytes)),
        tensor_(words_at(nb::cast<std::uintptr_t>(owner_.attr("data_ptr")()), bytes)) {}

  Tensor tensor() const { return tensor_; }

 private:
  nb::object owner_;
  Tensor tensor_;
};

// Each fills one submodule of ringfault._native.
void bind_kernels(nb::module_& module);
void bind_guard(nb::module_& module);
void bind_faults(nb::module_& module);

}  // namespace ringfault::python
