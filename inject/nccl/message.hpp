#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "ringfault/inject/corruption.hpp"

namespace ringfault::nccl {

// One send of NCCL's that is not empty.
struct Message {
  // Counts a rank's messages on all its connections, from 1.
  std::int64_t number = 0;
  // Since the rank's first message.
  Duration time{0};
  // It may be read only if the fault file has [[faults]], since otherwise it may be a GPU's memory.
  std::span<std::byte> bytes;
};

// How long a message is held back.
struct Delay {
  bool holds() const { return resending > Duration(0) || blocked > Duration(0) || fails; }

  void add(const Delay& other) {
    resending += other.resending;
    resending_if_followed += other.resending_if_followed;
    blocked = std::max(blocked, other.blocked);
    fails = fails || other.fails;
  }

  // The time that its lost frames cost the connection. The loss of the last frame waits for the
  // timeout, unless another message follows and shows the gap.
  Duration resending{0}, resending_if_followed{0};
  // From now until a link that has stalled or gone down carries the message.
  Duration blocked{0};
  // Whether the connection then fails, because it has run out of retries.
  bool fails = false;
};

// What one entry of the fault file did to one message.
struct Injection {
  // As in "loses 2 frames".
  std::string action;
  Delay delay;
  // The elements that reach the receiver with other bits, and the first element that was struck.
  std::int64_t changed = 0;
  std::optional<ElementChange> first;
};

// One entry of [[faults]] or [[links]], on one rank.
class MessageInjector {
 public:
  MessageInjector() = default;
  MessageInjector(const MessageInjector&) = delete;
  MessageInjector& operator=(const MessageInjector&) = delete;
  virtual ~MessageInjector() = default;

  // It sees every message from the entry's `message` on, and returns nothing if it did not fire.
  virtual std::optional<Injection> inject(const Message& message) = 0;
};

}  // namespace ringfault::nccl
