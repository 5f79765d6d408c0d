#pragma once

#include <memory>
#include <optional>

#include "ringfault/link/model/error_model.hpp"
#include "ringfault/link/model/network.hpp"
#include "ringfault/net/transport.hpp"

namespace ringfault {

// What a fault has only at the site `link`.
struct LinkFault {
  // On the wire, FEC and the CRCs stand between an error and the sum. In the memory of a NIC or a
  // switch, nothing does.
  enum class Layer : std::uint8_t { wire, in_switch };

  static LinkFault read(const Table& fault, const link::Network& network, RandomStream random,
                        std::vector<std::string>& notes);
  // The keys that an entry of [[links]] shares with a fault.
  void read_errors(const Table& table, std::vector<std::string>& notes);

  // Of the error rate, this many steps after the fault began.
  double scale_after(Step steps) const;

  Layer layer = Layer::wire;
  // Nothing for both.
  std::optional<RingPhase> phase;
  // Null if the fault strikes chosen bits of the gradient instead.
  std::shared_ptr<const link::ErrorModel> errors;
  // For chosen bits on the wire: whether they go wrong behind the decoder.
  bool after_fec = false;
  // In steps; 0 for a link that gets no worse.
  Step doubles_every = 0;
  link::Network network;
  RandomStream random{0, Purpose::link_errors};
};

}  // namespace ringfault
