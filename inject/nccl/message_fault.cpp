#include "ringfault/inject/nccl/message_fault.hpp"

#include <fmt/core.h>

#include <bit>

#include "ringfault/core/text.hpp"
#include "ringfault/inject/element_spec.hpp"
#include "ringfault/inject/nccl/payload.hpp"
#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "ringfault/link/model/wire.hpp"

namespace ringfault::nccl {
namespace {

class MessageFault final : public MessageInjector {
 public:
  MessageFault(const Table& entry, const link::Network& network, const FaultStreams& streams)
      : network_(network),
        start_(entry.duration_or_zero("start", "0s")),
        on_wire_(entry.choice("layer", "wire", {"wire", "switch"}) == 0),
        after_fec_(on_wire_ && entry.boolean("after_fec", false)),
        type_(entry.choice("precision", "fp32", {"fp32", "bf16"}) == 0 ? DType::f32 : DType::bf16),
        corruption_(read_corruption({entry, type_, streams(Purpose::fault_bits)})),
        elements_(ElementSpec::read(entry, strikes_whole_tensors(entry), kLargestCount)),
        trigger_(entry, 1, streams(Purpose::fault_firing)),
        places_(streams(Purpose::fault_target)) {
    if (!on_wire_) entry.forbid("after_fec", "needs layer = \"wire\"");
    trigger_.reach(1);
  }

  std::optional<Injection> inject(const Message& message) override {
    if (message.time < start_ || !trigger_.next_occasion(message.number)) return std::nullopt;
    const Payload payload(message.bytes);
    const auto size = static_cast<std::int64_t>(payload.size()) / bytes_per_element(type_);
    if (size < elements_.reach()) return std::nullopt;
    const Elements elements = elements_.in(size, places_, {message.number});
    trigger_.spend();

    const std::vector<std::byte> before = payload.read();
    std::vector<std::byte> after = before;
    Injection injection{
        .action = fmt::format("{} {}", corruption_->action(), counted(elements.count, "element"))};
    const Tensor tensor{Address{reinterpret_cast<std::uintptr_t>(after.data())}, size, type_};
    corruption_->apply(*host_, tensor, elements, message.number, [&](const ElementChange& change) {
      if (!injection.first) injection.first = change;
      injection.changed += change.changed() ? 1 : 0;
    });
    if (on_wire_) after = cross_wire(before, after, injection);
    payload.write(after);
    return injection;
  }

 private:
  // Returns what arrives when the bits that differ in `struck` are wrong on the wire.
  std::vector<std::byte> cross_wire(const std::vector<std::byte>& sent,
                                    const std::vector<std::byte>& struck,
                                    Injection& injection) const {
    link::WireErrors errors;
    for (std::int64_t i = 0; i < std::ssize(sent); ++i) {
      for (auto wrong = std::to_integer<unsigned>(sent[i] ^ struck[i]); wrong != 0;
           wrong &= wrong - 1) {
        (after_fec_ ? errors.after_fec : errors.before_fec)
            .push_back(8 * i + std::countr_zero(wrong));
      }
    }
    std::vector<std::byte> arrived = sent;
    const auto cross = [&](bool followed) {
      link::PortCounters counters;
      link::send_over_wire({std::ssize(arrived), [&] { return std::span(arrived); }, followed},
                           errors, network_, counters);
      return counters;
    };
    injection.delay.resending_if_followed = Duration(cross(true).stall_seconds);
    arrived = sent;
    const link::PortCounters counters = cross(false);
    injection.delay.resending = Duration(counters.stall_seconds);
    if (counters.undetected_frames == 0) injection.changed = 0;
    injection.first.reset();
    const auto lost = static_cast<std::int64_t>(counters.crc_errors);
    injection.action += lost > 0 ? " on the wire, which loses " + counted(lost, "frame")
                                 : " on the wire, and no frame is lost";
    return arrived;
  }

  link::Network network_;
  Duration start_;
  bool on_wire_, after_fec_;
  DType type_;
  std::shared_ptr<const Corruption> corruption_;
  ElementSpec elements_;
  Trigger trigger_;
  RandomStream places_;
  std::unique_ptr<Device> host_ = cpu::make_backend()->open({});
};

}  // namespace

std::unique_ptr<MessageInjector> read_message_fault(const Table& entry,
                                                    const link::Network& network,
                                                    const FaultStreams& streams) {
  return std::make_unique<MessageFault>(entry, network, streams);
}

}  // namespace ringfault::nccl
