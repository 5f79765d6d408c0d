#pragma once

#include <list>
#include <optional>

#include "ringfault/inject/nccl/message.hpp"
#include "ringfault/inject/nccl/net_abi.hpp"

namespace ringfault::nccl {

// The sends of one rank on one connection, between NCCL and the wrapped transport. They are passed
// on in their order, each once its delay is over. Only NCCL's proxy thread for that connection uses
// the queue, and the queue makes progress whenever that thread tests one of its sends.
class SendQueue {
 public:
  using Clock = Duration (*)();

  struct Send {
    std::span<std::byte> bytes;
    void *memory = nullptr, *profile = nullptr;
    Delay delay;

    // The rest is the queue's own.
    SendQueue* queue = nullptr;
    Duration queued{0};
    // When the connection began to mend its lost frames.
    std::optional<Duration> turn;
    // The wrapped transport's, or null until that has taken the send.
    void* request = nullptr;
  };

  SendQueue(const Net& net, void* connection, int tag, Clock clock)
      : net_(net), connection_(connection), tag_(tag), clock_(clock) {}

  // `*added` is valid until test() says that the send is done.
  Result add(Send send, Send** added);
  Result test(Send& send, int* done, int* size);

 private:
  using Position = std::list<Send>::iterator;

  Result pass_on();
  bool is_due(Position send);

  const Net& net_;
  void* connection_;
  int tag_;
  Clock clock_;
  std::list<Send> sends_;
  // How many at the end of `sends_` the wrapped transport has not taken yet.
  std::ptrdiff_t waiting_ = 0;
};

}  // namespace ringfault::nccl
