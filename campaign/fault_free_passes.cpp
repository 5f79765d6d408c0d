#include "ringfault/campaign/fault_free_passes.hpp"

namespace ringfault {

FaultFreePasses::FaultFreePasses(Trainer& origin, Step step) : origin_(origin), step_(step) {
  // They are no part of the fault-free run, so its taps do not see them.
  const TapChain taps = std::exchange(origin.taps(), {});
  origin.gather(losses_, [&](Replica& replica, Rank rank) {
    origin.audit(step, rank, rank);
    return replica.device().read<float>(replica.result.slice(0, sizeof(float)));
  });
  origin.taps() = taps;
}

void FaultFreePasses::pass(const Work& work, Tensor gradient, Next next) {
  const bool is_on_the_host = work.gpu != origin_.placement().gpus()[work.holder];
  const bool may_err = work.gpu == faulty_ && !work.audit;
  if (work.step != step_ || is_on_the_host || may_err) return next();
  Device& device = work.replica.device();
  const Device::Uncounted instrument(device);
  const Replica& source = origin_.work_on(work.rank, step_).replica;
  device.copy(gradient, source.device(), source.audit_gradient);
  if (!work.audit)
    device.upload(work.replica.loss(), std::as_bytes(std::span(&losses_[work.rank], 1)));
}

}  // namespace ringfault
