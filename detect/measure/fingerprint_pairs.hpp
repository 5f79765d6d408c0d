#pragma once

#include <vector>

#include "ringfault/detect/catalog/measurements.hpp"
#include "ringfault/train/replica.hpp"

namespace ringfault {

// Fingerprints that one replica takes twice in a pass, and that must agree. Each module has one
// pair. They stay on the device until the pass has ended.
class FingerprintPairs {
 public:
  FingerprintPairs(DeviceMemory& memory, const TrainingConfig& config)
      : slots_(memory.allocate(DType::byte, 2 * kBytes * std::ssize(config.layout.modules))) {}

  void clear() { repeated_.clear(); }
  void take_first(Device& device, int module, Tensor tensor) const {
    device.run(op::Fingerprint{tensor, slots_.slice(2 * kBytes * module, kBytes)});
  }
  void take_second(Device& device, int module, Tensor tensor) {
    device.run(op::Fingerprint{tensor, slots_.slice(2 * kBytes * module + kBytes, kBytes)});
    repeated_.push_back(module);
  }

  // The first pair that differs, in the order of take_second(). The score is how many differ.
  WorstOperation differences(Device& device, Role role) const {
    WorstOperation worst{.role = role};
    if (repeated_.empty()) return worst;
    std::vector<std::array<std::uint64_t, 2>> pairs(slots_.count / (2 * kBytes));
    device.download(slots_, std::as_writable_bytes(std::span(pairs)));
    for (const int module : repeated_) {
      if (pairs[module][0] != pairs[module][1] && worst.score++ == 0) worst.module = module;
    }
    return worst;
  }

 private:
  static constexpr std::int64_t kBytes = sizeof(std::uint64_t);

  Tensor slots_;
  std::vector<int> repeated_;
};

}  // namespace ringfault
