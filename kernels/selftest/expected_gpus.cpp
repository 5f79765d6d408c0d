#include "ringfault/kernels/selftest/expected_gpus.hpp"

#include "ringfault/core/text.hpp"

namespace ringfault::selftest {
namespace {

ExpectedGpus expect(int count, const std::string& source) {
  return {count, source + " " + counted(count, "GPU")};
}

// "", "-1" and Slurm's "NoDevFiles" end the list on purpose. Any other entry asks for a GPU, even
// an entry that CUDA does not understand. A process can count on only one MIG instance.
int count_listed(std::string_view list) {
  int count = 0;
  for (const std::string_view part : split(list, ',')) {
    const std::string_view entry = trimmed(part);
    if (entry.empty() || entry.starts_with('-') || entry == "NoDevFiles") break;
    if (entry.starts_with("MIG-")) return 1;
    ++count;
  }
  return count;
}

// A control group or a container that shows no GPU at all is taken for a mistake, not for a choice.
ExpectedGpus chosen_gpus(const GpuSigns& signs) {
  if (signs.cuda_visible_devices) {
    return expect(count_listed(*signs.cuda_visible_devices), "CUDA_VISIBLE_DEVICES names");
  }
  const int allowed = signs.device_files - signs.denied_files;
  if (allowed > 0 && allowed < signs.on_machine()) {
    if (signs.denied_files > 0) return expect(allowed, "the control group allows");
    if (signs.has_private_dev) return expect(allowed, "the container was given");
  }
  // A driver that does not start cannot say that there is no GPU.
  if (signs.on_machine() == 0) return {1, signs.driver.error};
  return expect(signs.on_machine(), "this machine has");
}

}  // namespace

ExpectedGpus expected_gpus(const GpuSigns& signs) {
  if (signs.on_machine() == 0 && signs.driver.error.empty()) return {};
  const ExpectedGpus chosen = chosen_gpus(signs);
  return signs.driver.gpus > chosen.count ? expect(signs.driver.gpus, "the driver shows") : chosen;
}

}  // namespace ringfault::selftest
