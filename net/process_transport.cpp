#include "ringfault/net/process_transport.hpp"

#include <algorithm>

namespace ringfault {

void ProcessTransport::exchange(std::span<const Message> messages, FunctionRef<void(int)> arrived) {
  const auto has_guest = [&](int i) {
    return seat_of(messages[i].from.gpu) + seat_of(messages[i].to.gpu) > 0;
  };
  exchange_some(
      messages, [&](int i) { return !has_guest(i); }, arrived);
  // A process sends and receives one message at a time, so those of guests go one by one.
  for (int i = 0; i < std::ssize(messages); ++i) {
    const Message& message = messages[i];
    if (!has_guest(i)) continue;
    if (hosts(message.from.gpu) && hosts(message.to.gpu)) {
      message.to.device->copy(message.to.tensor, *message.from.device, message.from.tensor);
      arrived(i);
    } else {
      exchange_some(
          messages.subspan(i, 1), [](int) { return true; }, [&](int) { arrived(i); });
    }
  }
}

void ProcessTransport::exchange_some(std::span<const Message> messages,
                                     FunctionRef<bool(int)> wanted,
                                     FunctionRef<void(int)> arrived) {
  Handover handover;
  Device* device = nullptr;
  int arrival = -1;
  for (int i = 0; i < std::ssize(messages); ++i) {
    if (!wanted(i)) continue;
    const Endpoint& from = messages[i].from;
    const Endpoint& to = messages[i].to;
    if (hosts(from.gpu)) {
      handover.to = process_of(to.gpu);
      handover.sent = from.tensor;
      device = from.device;
    }
    if (hosts(to.gpu)) {
      handover.from = process_of(from.gpu);
      handover.received = to.tensor;
      device = to.device;
      arrival = i;
    }
  }
  if (device != nullptr) carry(*device, handover);
  if (arrival >= 0) arrived(arrival);
}

void ProcessTransport::carry(Device& device, const Handover& handover) {
  if (device.stream() == nullptr) {
    return device.expose(handover.sent, handover.received, [&](const ExchangeBuffers& buffers) {
      group_.send_and_receive(handover.to, buffers.sent, handover.from, buffers.received);
    });
  }
  outgoing_.resize(handover.sent.bytes());
  incoming_.resize(handover.received.bytes());
  device.download(handover.sent, outgoing_);
  group_.send_and_receive(handover.to, outgoing_, handover.from, incoming_);
  device.upload(handover.received, incoming_);
}

void ProcessTransport::all_gather(std::span<std::byte> rows, std::span<const Gpu> owners) {
  if (owners.size() == 1) return group_.broadcast(rows, process_of(owners.front()));
  const std::size_t row = rows.size() / owners.size();
  int seats = 1;
  for (const Gpu owner : owners) seats = std::max(seats, 1 + seat_of(owner));
  outgoing_.resize(row * seats);
  incoming_.resize(outgoing_.size() * group_.size());
  for (std::size_t i = 0; i < owners.size(); ++i) {
    if (hosts(owners[i]))
      std::copy_n(rows.data() + i * row, row, outgoing_.data() + seat_of(owners[i]) * row);
  }
  group_.all_gather(outgoing_, incoming_);
  for (std::size_t i = 0; i < owners.size(); ++i) {
    const std::size_t place = process_of(owners[i]) * seats + seat_of(owners[i]);
    std::copy_n(incoming_.data() + place * row, row, rows.data() + i * row);
  }
}

void ProcessTransport::send(std::span<std::byte> bytes, Gpu from, Gpu to) {
  if (hosts(from) == hosts(to)) return;
  if (hosts(from)) return group_.send_and_receive(process_of(to), bytes, ProcessGroup::kNobody, {});
  group_.send_and_receive(ProcessGroup::kNobody, {}, process_of(from), bytes);
}

}  // namespace ringfault
