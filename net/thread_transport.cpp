#include "ringfault/net/thread_transport.hpp"

namespace ringfault {

void ThreadTransport::exchange(std::span<const Message> messages, FunctionRef<void(int)> arrived) {
  pool_.for_each(static_cast<int>(messages.size()), [&](int i) {
    const Message& message = messages[i];
    message.to.device->copy(message.to.tensor, *message.from.device, message.from.tensor);
    arrived(i);
  });
}

}  // namespace ringfault
