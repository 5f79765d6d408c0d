#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <memory>
#include <string>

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
  // A ValueError unless it is fp32.
  Tensor floats() const;
  // As the scratch memory for a Summarize of `input`, which the device then need not allocate. A
  // ValueError unless it is fit for that.
  Tensor scratch_for(const Borrowed& input) const;

 private:
  nb::object owner_;
  nb::ndarray<> array_;
  Device* device_;
  Tensor tensor_;
};

// Each fills one submodule of ringfault._native.
void bind_kernels(nb::module_& module);
void bind_guard(nb::module_& module);
void bind_faults(nb::module_& module);

}  // namespace ringfault::python
