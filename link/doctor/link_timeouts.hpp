#pragma once

#include <span>

#include "ringfault/link/doctor/diagnosis.hpp"

// A timeout is counted by the NIC that sent the frame, and not by the port that lost it.
namespace ringfault::doctor {

// A lost last frame costs a timeout, so a few of them can outweigh a steady trickle of drops. They
// are this link's only if its sender is known, and it lost that many frames. Otherwise the result
// is null.
const readers::Count* timeouts_caused_by(const PortDiagnosis& port);

struct LinkTimeouts {
  // Those of the ports that cause timeouts, and how many each causes.
  std::vector<PortDiagnosis*> ports;
  std::vector<double> amounts;
  // The counters that have those timeouts, and the counters that have any others.
  std::vector<const readers::Count*> counts, others;
};

// Behind a switch, no file says who sends to a port. Such ports get all other timeouts in
// proportion to their losses, if those losses can explain what the senders have counted.
LinkTimeouts timeouts_of(std::span<PortDiagnosis* const> ports, const Diagnosis& diagnosis,
                         readers::Clock clock);

}  // namespace ringfault::doctor
