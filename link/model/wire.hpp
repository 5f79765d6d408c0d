#pragma once

#include <span>
#include <vector>

#include "ringfault/link/model/error_model.hpp"
#include "ringfault/link/model/retransmission.hpp"

namespace ringfault::link {

// All that goes wrong with one message.
struct WireErrors {
  struct Source {
    const ErrorModel* model;
    double scale;
    RandomSequence random;
    // Counted up: the bits that it has made wrong.
    std::int64_t wrong_bits = 0;
  };

  std::vector<Source> sources;
  // Bits of the payload that are wrong the first time that they are sent.
  std::vector<std::int64_t> before_fec, after_fec;
};

// A message's bytes. They are fetched only if an error strikes.
struct Payload {
  std::int64_t size;
  FunctionRef<std::span<std::byte>()> fetch;
  // Whether another message follows at once, and so shows a gap at this one's end.
  bool followed = false;
};

// Sends a message as real frames in real codewords until it is whole. Only what an error strikes is
// built, coded and checked. A wrong frame that passes both CRCs changes the payload.
void send_over_wire(Payload payload, WireErrors& errors, const Network& network,
                    PortCounters& counters);

// The real decoder's counts for this many blocks under a model's errors.
PortCounters decode_blocks(const ErrorModel& model, std::int64_t blocks, Line line,
                           RandomSequence& random);

}  // namespace ringfault::link
