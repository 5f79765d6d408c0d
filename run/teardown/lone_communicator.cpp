#include "ringfault/run/teardown/lone_communicator.hpp"

#include "ringfault/core/host.hpp"
#include "ringfault/net/nccl/communicator.hpp"

namespace ringfault {
namespace {

class NcclOfOne final : public LoneCommunicator {
 public:
  NcclOfOne(Replica& replica, nccl::WatchdogOptions watchdog)
      : communicator_(replica.device(), nccl::Communicator::make_id(), 0, 1,
                      {.blocking = true, .watchdog = std::move(watchdog)}) {}

  Stream::Graph capture(Replica& replica, std::int64_t operations) override {
    Device& device = replica.device();
    const auto exchange = [&] {
      communicator_.exchange(device, 0, replica.gradient, 0, replica.audit_gradient);
    };
    // NCCL connects on first use, which is better not captured.
    exchange();
    communicator_.finish(device);
    return device.stream()->capture([&] {
      for (std::int64_t i = 0; i < operations; ++i) exchange();
    });
  }

  std::int64_t captured_operations() const override { return communicator_.captured_operations(); }

  void tear_down() override {
    communicator_.finalize();
    communicator_.destroy();
  }

 private:
  nccl::Communicator communicator_;
};

class ModelOfNccl final : public LoneCommunicator {
 public:
  ModelOfNccl(Rank rank, nccl::WatchdogOptions watchdog)
      : rank_(rank), watchdog_(std::move(watchdog)) {}

  Stream::Graph capture(Replica& replica, std::int64_t operations) override {
    const Stream& stream = *replica.device().stream();
    return stream.capture([&] {
      for (std::int64_t i = 0; i < operations; ++i) stream.keep_while_captured(token_);
    });
  }

  std::int64_t captured_operations() const override { return token_.use_count() - 1; }

  void tear_down() override {
    nccl::TeardownWatchdog(watchdog_, rank_).wait([&] { return captured_operations(); });
  }

 private:
  Rank rank_;
  nccl::WatchdogOptions watchdog_;
  std::shared_ptr<void> token_ = std::make_shared<char>();
};

}  // namespace

// NCCL can use the emulator's memory only over the tests' stand-in for CUDA, which names it.
bool LoneCommunicator::has_nccl(const Backend& backend) {
  if (backend.name() == "cpu") return false;
  if (environment("RINGFAULT_NCCL")) return true;
  try {
    if (backend.name() == "cuda") nccl::Library::get();
  } catch (const RunError&) {
    return false;
  }
  return backend.name() == "cuda";
}

std::unique_ptr<LoneCommunicator> LoneCommunicator::open(Replica& replica, const Backend& backend,
                                                         Rank rank,
                                                         nccl::WatchdogOptions watchdog) {
  if (has_nccl(backend)) return std::make_unique<NcclOfOne>(replica, std::move(watchdog));
  return std::make_unique<ModelOfNccl>(rank, std::move(watchdog));
}

}  // namespace ringfault
