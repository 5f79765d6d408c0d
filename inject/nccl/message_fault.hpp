#pragma once

#include <memory>

#include "ringfault/inject/fault_spec.hpp"
#include "ringfault/inject/nccl/message.hpp"

namespace ringfault::nccl {

// An entry of [[faults]] that strikes chosen elements of a message. In a switch the wrong values
// reach the receiver. On the wire, FEC corrects them or their frames are sent again.
std::unique_ptr<MessageInjector> read_message_fault(const Table& entry,
                                                    const link::Network& network,
                                                    const FaultStreams& streams);

}  // namespace ringfault::nccl
