#include "ringfault/inject/link_injector.hpp"

#include <algorithm>
#include <bit>

namespace ringfault {
namespace {

bool is_on_wire(const Fault& fault) {
  return fault.link && fault.link->layer == LinkFault::Layer::wire;
}

// The fault's elements that the message carries, counted from the message's first.
Elements part_in(const Message& message, std::int64_t tensor_offset, Elements elements) {
  const std::int64_t first = tensor_offset + elements.index - message.first;
  const std::int64_t skipped = first >= 0 ? 0 : (elements.stride - 1 - first) / elements.stride;
  const std::int64_t index = first + skipped * elements.stride;
  const std::int64_t room = message.to.tensor.count - index;
  const std::int64_t fitting = room <= 0 ? 0 : (room - 1) / elements.stride + 1;
  return {index, std::min(fitting, elements.count - skipped), elements.stride};
}

}  // namespace

LinkInjector::LinkInjector(std::vector<Fault>& faults, int ranks)
    : faults_(faults), occasions_(faults.size()), wires_(ranks), fresh_(ranks), messages_(ranks) {}

void LinkInjector::begin_all_reduce(Step step, const Placement& placement) {
  wires_.assign(placement.ranks(), nullptr);
  messages_.assign(placement.ranks(), 0);
  for (std::size_t i = 0; i < faults_.size(); ++i) {
    Fault& fault = faults_[i];
    occasions_[i].reset();
    const bool software = fault.scope != Scope::hardware;
    if (!fault.link || fault.trigger.state().retired ||
        (!software && placement.gpus()[fault.rank] != fault.gpu))
      continue;
    if (is_on_wire(fault)) wires_[fault.rank] = &fault.link->network;
    const auto occasion = fault.trigger.next_occasion(step);
    if (!occasion || (software && step < fault.trigger.start())) continue;
    fault.trigger.spend();
    occasions_[i] = occasion;
  }
}

void LinkInjector::corrupt(int index, const Message& message, Tensor target,
                           FunctionRef<void(const ElementChange&)> log) {
  const Fault& fault = faults_[index];
  const Device::Uncounted instrument(*message.to.device);
  const Elements elements = part_in(message, fault.target.offset, fault.target.elements);
  fault.corruption->apply(*message.to.device, target, elements, occasions_[index].value_or(0), log);
}

void LinkInjector::delivered(Step step, const Message& message, Report report) {
  const auto receiver = static_cast<Rank>((message.sender + 1) % wires_.size());
  const std::int64_t number = messages_[receiver]++;
  Device& device = *message.to.device;
  const Tensor chunk = message.to.tensor;
  link::WireErrors errors;
  std::vector<int> sources;
  for (int i = 0; i < std::ssize(faults_); ++i) {
    const Fault& fault = faults_[i];
    const std::optional<std::int64_t> occasion = occasions_[i];
    if (!occasion || !fault.link || fault.rank != message.sender) continue;
    const LinkFault& link = *fault.link;
    if (link.phase.value_or(message.phase) != message.phase) continue;
    if (link.errors) {
      sources.push_back(i);
      errors.sources.push_back({link.errors.get(),
                                link.scale_after(std::max<Step>(0, step - fault.trigger.start())),
                                RandomSequence(link.random, *occasion, static_cast<Rank>(number))});
      continue;
    }
    if (part_in(message, fault.target.offset, fault.target.elements).count <= 0) continue;
    // On the wire the corruption works on a copy, and only tells which bits go wrong.
    const Buffer copy(device, DType::f32, is_on_wire(fault) ? chunk.count : 0);
    if (is_on_wire(fault)) device.copy(copy.tensor(), device, chunk);
    corrupt(i, message, is_on_wire(fault) ? copy.tensor() : chunk, [&](ElementChange element) {
      std::uint32_t wrong =
          is_on_wire(fault) ? bits_of(element.before) ^ bits_of(element.after) : 0;
      for (; wrong != 0; wrong &= wrong - 1) {
        (link.after_fec ? errors.after_fec : errors.before_fec)
            .push_back(32 * element.index + std::countr_zero(wrong));
      }
      element.index += message.first - fault.target.offset;
      report(i, &element, 0);
    });
  }
  const link::Network* network = wires_[message.sender];
  if (network == nullptr) return;

  std::vector<std::byte> bytes;
  const auto fetch = [&] {
    if (bytes.empty()) {
      bytes.resize(chunk.bytes());
      device.download(chunk, bytes);
    }
    return std::span(bytes);
  };
  link::PortCounters& counters = fresh_[receiver];
  const double undetected = counters.undetected_frames;
  // A connection that has failed carries nothing more, and the run ends with this step.
  if (counters.failures == 0)
    link::send_over_wire({chunk.bytes(), fetch}, errors, *network, counters);
  if (counters.undetected_frames > undetected) device.upload(chunk, bytes);
  for (std::size_t i = 0; i < sources.size(); ++i)
    report(sources[i], nullptr, errors.sources[i].wrong_bits);
}

Port& LinkInjector::port_of(Rank rank, const Placement& placement) {
  const Gpu gpu = placement.gpus()[rank];
  const auto known = std::ranges::find(ports_, gpu, &Port::gpu);
  return known != ports_.end() ? *known : ports_.emplace_back(Port{rank, gpu});
}

void LinkInjector::collect(Trainer& trainer) {
  const Placement& placement = trainer.placement();
  for (Rank sender = 0; sender < placement.ranks(); ++sender) {
    if (std::exchange(wires_[sender], nullptr) == nullptr) continue;
    const Rank receiver = (sender + 1) % placement.ranks();
    link::PortCounters counters = std::exchange(fresh_[receiver], {});
    trainer.transport().broadcast(std::as_writable_bytes(std::span(&counters, 1)),
                                  placement.gpus()[receiver]);
    port_of(sender, placement).counters.add_sent(counters);
    port_of(receiver, placement).counters.add_received(counters);
  }
}

}  // namespace ringfault
