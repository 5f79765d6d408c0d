#include "ringfault/inject/step_counter.hpp"

#include <cmath>

namespace ringfault {

std::optional<Target> read_step_counter(const Table& fault, Site site,
                                        const TrainingConfig& config) {
  if ((site != Site::optimizer && site != Site::checkpoint) || !fault.has("state"))
    return std::nullopt;
  std::vector<std::string> names;
  if (site == Site::optimizer) {
    names = config.optimizer.state_names();
    if (names.empty()) return std::nullopt;
  }
  names.emplace_back("step");
  if (fault.choice("state", "", names) + 1 < names.size()) return std::nullopt;
  for (const char* key : {"tensor", "index", "count", "stride", "above"})
    fault.forbid(key, "has no meaning for state = \"step\", which is one number");
  return Target{
      .site = site, .name = "step", .state = Target::kStepCounter, .state_name = "step", .size = 1};
}

std::int64_t count_after(Device& device, Tensor element, std::int64_t count,
                         FunctionRef<void()> strike) {
  const Device::Uncounted instrument(device);
  const auto before = static_cast<float>(count);
  device.upload(element, std::as_bytes(std::span(&before, 1)));
  strike();
  const auto after = device.read<float>(element);
  // fp32 does not hold every count, so a count that was not struck must not pass through it.
  if (after == before) return count;
  return std::llround(std::fmin(std::fmax(after, 0.0F), 0x1p40F));
}

}  // namespace ringfault
