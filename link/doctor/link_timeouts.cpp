#include "ringfault/link/doctor/link_timeouts.hpp"

#include "ringfault/link/doctor/measures.hpp"

namespace ringfault::doctor {
namespace {

double gained(const Count* count) {
  return count != nullptr && count->growth ? count->growth->increase : 0;
}

// 0 if the port's sender counts timeouts.
double losses_without_sender(const PortDiagnosis& port) {
  const bool has_sender =
      port.sending_port != nullptr && (*port.sending_port)[Counter::timeouts].known();
  return has_sender ? 0 : gained(loss_count(*port.port));
}

// The NICs that are no known sender of a port that loses frames.
std::vector<const readers::Port*> other_senders(const Diagnosis& diagnosis) {
  std::vector<const readers::Port*> senders;
  senders.reserve(diagnosis.ports.size());
  for (const PortDiagnosis& port : diagnosis.ports) senders.push_back(port.port);
  for (const PortDiagnosis& port : diagnosis.ports) {
    if (gained(loss_count(*port.port)) > 0) std::erase(senders, port.sending_port);
  }
  return senders;
}

void add_ports_without_sender(std::span<PortDiagnosis* const> ports, const Diagnosis& diagnosis,
                              readers::Clock clock, LinkTimeouts& found) {
  constexpr double kNearlyAll = 0.8;
  double own = 0, all = 0, timeouts = 0, naks = 0, gaps = 0, frames = 0;
  for (const PortDiagnosis* port : ports) own += losses_without_sender(*port);
  for (const PortDiagnosis& port : diagnosis.ports) {
    const double losses = losses_without_sender(port),
                 crc = gained(&(*port.port)[Counter::crc_errors]);
    all += losses;
    // One frame spans many codewords.
    frames += losses > 0 && crc > 0 ? crc : losses;
    if (losses > 0 || gained(loss_count(*port.port)) == 0)
      gaps += gained(&(*port.port)[Counter::out_of_sequence]);
  }
  std::vector<const Count*> counts;
  for (const readers::Port* sender : other_senders(diagnosis)) {
    naks += gained(&(*sender)[Counter::packet_seq_err]);
    const Count& count = (*sender)[Counter::timeouts];
    if (count.clock() != clock || gained(&count) == 0) continue;
    timeouts += gained(&count);
    counts.push_back(&count);
  }
  const bool others_drop = std::max(naks, gaps) > 1.2 * frames + 10;
  if (counts.empty() || own < kNearlyAll * all || timeouts > own || others_drop) return;
  found.counts.insert(found.counts.end(), counts.begin(), counts.end());
  for (PortDiagnosis* port : ports) {
    if (losses_without_sender(*port) == 0) continue;
    found.ports.push_back(port);
    found.amounts.push_back(timeouts * losses_without_sender(*port) / own);
  }
}

}  // namespace

const Count* timeouts_caused_by(const PortDiagnosis& port) {
  const Count* losses = loss_count(*port.port);
  if (port.sending_port == nullptr || losses == nullptr || !losses->growth) return nullptr;
  const Count& timeouts = (*port.sending_port)[Counter::timeouts];
  const double lost = losses->growth->increase;
  const bool others_drop = amount_of((*port.port)[Counter::out_of_sequence]) > 2 * lost + 10;
  return amount_of(timeouts) > 0 && amount_of(timeouts) <= lost && !others_drop ? &timeouts
                                                                                : nullptr;
}

LinkTimeouts timeouts_of(std::span<PortDiagnosis* const> ports, const Diagnosis& diagnosis,
                         readers::Clock clock) {
  LinkTimeouts found;
  for (PortDiagnosis* port : ports) {
    const Count* count = timeouts_caused_by(*port);
    if (gained(count) == 0 || count->clock() != clock) continue;
    found.ports.push_back(port);
    found.amounts.push_back(gained(count));
    found.counts.push_back(count);
  }
  add_ports_without_sender(ports, diagnosis, clock, found);
  for (const PortDiagnosis& port : diagnosis.ports) {
    const Count& count = (*port.port)[Counter::timeouts];
    if (count.clock() == clock && gained(&count) > 0 &&
        std::ranges::count(found.counts, &count) == 0)
      found.others.push_back(&count);
  }
  return found;
}

}  // namespace ringfault::doctor
