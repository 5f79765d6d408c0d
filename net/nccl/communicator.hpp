#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ringfault/kernels/device.hpp"
#include "ringfault/net/nccl/library.hpp"
#include "ringfault/net/nccl/teardown_watchdog.hpp"

namespace ringfault::nccl {

struct CommunicatorOptions {
  // NCCL's own sense. Only a nonblocking communicator can be given up while it connects.
  bool blocking = false;
  // For any wait but that for graphs.
  Duration deadline{600};
  // If set, it polls in place of a plain wait for the deadline, and throws when that has passed.
  std::function<void(FunctionRef<bool()>)> wait_until;
  WatchdogOptions watchdog;
};

// NCCL's own report that a call or a peer failed.
class Failure : public RunError {
 public:
  using RunError::RunError;
};

// One rank's end of an NCCL communicator. It counts the operations that live graphs have captured.
class Communicator {
 public:
  static constexpr int kNobody = -1;

  static UniqueId make_id();

  // Returns when all ranks have joined. Every later call takes a device on the same GPU.
  Communicator(Device& device, const UniqueId& id, Rank rank, int ranks,
               CommunicatorOptions options);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  // These two only enqueue. Either peer may be kNobody.
  void exchange(Device& device, Rank to, Tensor sent, Rank from, Tensor received);
  // `result` may be `values` itself.
  void all_reduce(Device& device, Tensor values, Tensor result);
  // Waits for all that is enqueued.
  void finish(Device& device);

  std::int64_t captured_operations() const { return capture_token_.use_count() - 1; }

  // A blocking communicator waits under the watchdog. A nonblocking one returns at once; then
  // finalized() tells when it is done, and warns as the watchdog would.
  void finalize();
  bool finalized();
  // With or without finalize(). Waits under the watchdog.
  void destroy();

 private:
  void check(Result result, const char* action) const;
  bool ready(const char* action) const;
  void await(FunctionRef<bool()> done);
  void enqueue(Device& device, Tensor sent, Tensor received,
               FunctionRef<void(const ExchangeBuffers&)> calls);
  TeardownWatchdog& watchdog();
  void call_in_time(Result (*call)(Handle), const char* action);
  void abort(const std::string& cause) noexcept;

  const Library& library_ = Library::get();
  Rank rank_;
  CommunicatorOptions options_;
  Handle handle_ = nullptr;
  // A graph holds one share for each operation that it captured.
  std::shared_ptr<void> capture_token_ = std::make_shared<char>();
  std::optional<TeardownWatchdog> watchdog_;
};

}  // namespace ringfault::nccl
