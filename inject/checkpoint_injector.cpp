#include "ringfault/inject/checkpoint_injector.hpp"

#include <algorithm>

#include "ringfault/inject/step_counter.hpp"
#include "ringfault/train/state/checkpoint_file.hpp"

namespace ringfault {

void CheckpointInjector::begin(Step step) {
  for (int i = 0; i < std::ssize(faults_); ++i) {
    Fault& fault = faults_[i];
    if (fault.site != Site::checkpoint || fault.strikes_nothing()) continue;
    const auto occasion = fault.trigger.next_occasion(step);
    if (occasion) fault.trigger.spend();
    if (occasion || fault.defect) due_.emplace_back(i, occasion);
  }
}

void CheckpointInjector::stored(Step step, const File& file) {
  for (const auto& [index, occasion] : due_) run_fault(index, occasion, step, file);
}

void CheckpointInjector::run_fault(int index, std::optional<std::int64_t> occasion, Step step,
                                   const File& file) {
  const Fault& fault = faults_[index];
  const auto backend = open_backend(BackendKind::cpu);
  DeviceMemory host(backend->open(Transport::kLeader));
  const auto strike = [&](SiteContext::Locate locate) {
    const HoldGraph no_graphs;
    const SiteContext context{.fault = fault,
                              .cause = {index, step, Transport::kLeader},
                              .config = config_,
                              .device = host.device(),
                              .locate = locate,
                              .recorder = recorder_,
                              .pending = recorder_.in_checkpoint(),
                              .hold_graph = no_graphs};
    if (occasion) context.pending.firings.push_back({index});
    if (!fault.defect) return context.corrupt(occasion.value_or(0));
    context.call_defect(defects_[index], occasion.has_value(),
                        [&](const DefectCall& call) { fault.defect->after(call); });
  };
  if (is_step_counter(fault.target)) return strike_recorded_step(file, host, strike);
  strike_weights(fault, file, host, strike);
}

// The file is written anew, as by a writer that has the wrong number, so it stays well formed.
void CheckpointInjector::strike_recorded_step(const File& file, DeviceMemory& host,
                                              Strike strike) const {
  CheckpointLabel label = read_label(file, safetensors::read_header(file));
  const Tensor counter = host.allocate(DType::f32, 1);
  label.step = count_after(host.device(), counter, label.step,
                           [&] { strike([&](const Target& /*target*/) { return counter; }); });
  const File relabelled = File::anonymous();
  copy_checkpoint(file, relabelled, config_, label);
  // The new header may be shorter.
  std::filesystem::resize_file(file.path_in_this_process(), 0);
  copy_checkpoint(relabelled, file, config_, label);
}

void CheckpointInjector::strike_weights(const Fault& fault, const File& file, DeviceMemory& host,
                                        Strike strike) {
  const safetensors::Header header = safetensors::read_header(file);
  const auto offset_of = [&](const Target& target) {
    return std::ranges::find(header.entries, target.name, &safetensors::Entry::name)->offset;
  };
  std::map<int, Tensor> copies;
  std::vector<std::byte> bytes;
  for (const Target& target : fault.targets()) {
    const Tensor copy = copies[target.tensor] = host.allocate(DType::f32, target.size);
    bytes.resize(copy.bytes());
    file.read(offset_of(target), bytes);
    host.device().upload(copy, bytes);
  }
  const auto locate = [&](const Target& target) { return copies.at(target.tensor); };
  strike(locate);
  for (const Target& target : fault.targets()) {
    bytes.resize(locate(target).bytes());
    host.device().download(locate(target), bytes);
    file.write(offset_of(target), bytes);
  }
}

}  // namespace ringfault
