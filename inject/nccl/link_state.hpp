#pragma once

#include <memory>

#include "ringfault/inject/fault_spec.hpp"
#include "ringfault/inject/nccl/message.hpp"

namespace ringfault::nccl {

// An entry that only delays messages: a link that loses frames at a rate, stalls or goes down. If
// the entry has `several_ranks`, their stalls begin at drawn times, and not all at its start.
std::unique_ptr<MessageInjector> read_link_state(const Table& entry, const link::Network& network,
                                                 const FaultStreams& streams, bool several_ranks,
                                                 std::vector<std::string>& notes);

}  // namespace ringfault::nccl
