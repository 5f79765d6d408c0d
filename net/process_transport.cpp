#include "ringfault/net/process_transport.hpp"

#include <algorithm>

namespace ringfault {

void ProcessTransport::exchange(std::span<const Message> messages, FunctionRef<void(int)> arrived) {
  const auto sent = std::find_if(messages.begin(), messages.end(),
                                 [&](const Message& message) { return hosts(message.from.gpu); });
  const auto received = std::find_if(messages.begin(), messages.end(),
                                     [&](const Message& message) { return hosts(message.to.gpu); });
  const bool sends = sent != messages.end();
  const bool receives = received != messages.end();
  outgoing_.resize(sends ? sent->from.tensor.bytes() : 0);
  incoming_.resize(receives ? received->to.tensor.bytes() : 0);
  if (sends) sent->from.device->download(sent->from.tensor, outgoing_);
  group_.send_and_receive(sends ? process_of(sent->to.gpu) : ProcessGroup::kNobody, outgoing_,
                          receives ? process_of(received->from.gpu) : ProcessGroup::kNobody,
                          incoming_);
  if (!receives) return;
  received->to.device->upload(received->to.tensor, incoming_);
  arrived(static_cast<int>(received - messages.begin()));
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
