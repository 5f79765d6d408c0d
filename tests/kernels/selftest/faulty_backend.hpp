#pragma once

#include <functional>

#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "ringfault/train/replica.hpp"

namespace ringfault::test {

// Runs an operation on a sound device, or does something else in its place.
using Execute = std::function<void(Device& sound, const Operation&)>;

class FaultyDevice final : public Device {
 public:
  FaultyDevice(Execute execute, std::int64_t& downloads)
      : execute_(std::move(execute)), downloads_(downloads) {}

 private:
  Address allocate(std::int64_t bytes) override {
    return memory_.allocate(DType::byte, bytes).address;
  }
  void release(Address /*address*/) noexcept override {}
  void execute(const Operation& operation) override { execute_(memory_.device(), operation); }
  void copy_from_host(Tensor target, const std::byte* source) override {
    memory_.device().upload(target, std::span(source, target.bytes()));
  }
  void copy_to_host(Tensor source, std::byte* target) override {
    ++downloads_;
    memory_.device().download(source, std::span(target, source.bytes()));
  }
  void copy_from_peer(Tensor target, Device& peer, Tensor source) override {
    memory_.device().copy(target, peer, source);
  }

  DeviceMemory memory_{cpu::make_backend()->open({})};
  Execute execute_;
  std::int64_t& downloads_;
};

// The CPU, with a fault. It has two pieces of hardware, and only the last piece has the fault.
class FaultyBackend final : public Backend {
 public:
  explicit FaultyBackend(Execute execute, Math math = Math::exact)
      : execute_(std::move(execute)), math_(math) {}

  std::string name() const override { return "faulty"; }
  std::string description() const override { return name(); }
  bool exact() const override { return math_ == Math::exact; }
  std::int64_t free_bytes() const override { return 0; }
  AttentionMemory attention_memory(const op::AttentionShape& shape) const override {
    return cpu::make_backend()->attention_memory(shape);
  }
  std::vector<std::string> hardware() const override { return {"the first", "the second"}; }
  void use_only(int piece) override { piece_ = piece; }
  std::unique_ptr<Device> open(Gpu gpu) const override {
    if (piece_ == 0) return cpu::make_backend()->open(gpu);
    return std::make_unique<FaultyDevice>(execute_, downloads_);
  }

  std::int64_t downloads() const { return downloads_; }

 private:
  Execute execute_;
  Math math_;
  int piece_ = 1;
  mutable std::int64_t downloads_ = 0;
};

}  // namespace ringfault::test
