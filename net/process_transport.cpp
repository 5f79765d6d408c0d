#include "ringfault/net/process_transport.hpp"

#include <algorithm>

namespace ringfault {

void ProcessTransport::exchange(std::span<const Message> messages, FunctionRef<void(int)> arrived) {
  Handover handover;
  Device* device = nullptr;
  int arrival = -1;
  for (int i = 0; i < std::ssize(messages); ++i) {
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
    return device.lend(handover.sent, handover.received, [&](const Loan& loan) {
      group_.send_and_receive(handover.to, loan.sent, handover.from, loan.received);
    });
  }
  outgoing_.resize(handover.sent.bytes());
  incoming_.resize(handover.received.bytes());
  device.download(handover.sent, outgoing_);
  group_.send_and_receive(handover.to, outgoing_, handover.from, incoming_);
  device.upload(handover.received, incoming_);
}

void ProcessTransport::share(std::span<std::byte> rows, std::span<const Gpu> owners) {
  if (owners.size() == 1) return group_.broadcast(rows, process_of(owners.front()));
  const std::size_t row = rows.size() / owners.size();
  outgoing_.resize(row);
  incoming_.resize(row * group_.size());
  for (std::size_t i = 0; i < owners.size(); ++i) {
    if (hosts(owners[i])) std::copy_n(rows.data() + i * row, row, outgoing_.data());
  }
  group_.all_gather(outgoing_, incoming_);
  for (std::size_t i = 0; i < owners.size(); ++i) {
    std::copy_n(incoming_.data() + process_of(owners[i]) * row, row, rows.data() + i * row);
  }
}

}  // namespace ringfault
