#pragma once

#include "ringfault/core/thread_pool.hpp"
#include "ringfault/net/transport.hpp"

namespace ringfault {

// For a job in one process: a message is a copy between two devices.
class ThreadTransport final : public Transport {
 public:
  explicit ThreadTransport(ThreadPool& pool) : pool_(pool) {}

  bool hosts(Gpu /*gpu*/) const override { return true; }
  void exchange(std::span<const Message> messages, FunctionRef<void(int)> arrived) override;
  void all_gather(std::span<std::byte> /*rows*/, std::span<const Gpu> /*owners*/) override {}

 private:
  ThreadPool& pool_;
};

}  // namespace ringfault
