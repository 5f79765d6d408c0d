#include <fmt/core.h>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/optics.hpp"
#include "ringfault/link/doctor/rules.hpp"

namespace ringfault::doctor {
namespace {

// What leaves one end on a lane arrives at the other on the same.
void judge_path_loss(const Settings& settings, const PortDiagnosis& far, PortDiagnosis& near) {
  const readers::Module& sender = far.port->module;
  if (!has_optical_readings(sender) || sender.lanes.size() != near.rx_power_dbm.size()) return;
  for (int lane = 0; lane < std::ssize(sender.lanes); ++lane) {
    const auto sent = sender.lanes[lane].tx_power_dbm.last();
    const auto received = near.rx_power_dbm[lane];
    if (!sent || !received || !is_plausible_power(*sent) || *received <= settings.optics.dark_dbm ||
        *sent - *received <= settings.optics.path_loss_db)
      continue;
    near.add(
        {Verdict::watch, "path_loss",
         fmt::format("{:.1f} dB are lost on {} between {} and here: the fibre or its end faces",
                     *sent - *received, optical_lanes_text({lane}), far.port->name),
         lane});
  }
}

bool receives_badly(const PortDiagnosis& port) {
  return std::ranges::any_of(port.findings, [](const Finding& finding) {
    return finding.level == Verdict::bad && !finding.transmit && finding.rule != "temperature";
  });
}

std::string other_end_text(const std::string& name, const PortDiagnosis* far) {
  if (far == nullptr || far->verdict == Verdict::unknown)
    return fmt::format("nothing is known of the other end, {}", name);
  const auto is_weak = [](const Finding& finding) { return finding.transmit; };
  if (std::ranges::any_of(far->findings, is_weak))
    return fmt::format("the transmitter at the other end, {}, is failing: suspect that module",
                       name);
  if (receives_badly(*far))
    return fmt::format(
        "the other end, {}, receives badly too: suspect the cable and its connectors", name);
  return fmt::format("the other end, {}, receives well, so the fault is one-way", name);
}

// The sender of a lossy path sees the drops as NAKs and timeouts.
void add_sender(const readers::Port& sender, PortDiagnosis& port) {
  const Count& naks = sender[Counter::packet_seq_err];
  const Count& timeouts = sender[Counter::timeouts];
  if (!(amount_of(naks) > 0) && !(amount_of(timeouts) > 0)) return;
  const std::string both =
      naks.known() && timeouts.known()
          ? fmt::format("{} NAKs and {}", count_text(amount_of(naks).value_or(0)),
                        amount_text(timeouts, "timeout"))
          : amount_text(naks.known() ? naks : timeouts, naks.known() ? "NAK" : "timeout");
  port.add({Verdict::unknown, "sender", fmt::format("its sender, {}, had {}", sender.name, both)});
}

class PortsByName {
 public:
  explicit PortsByName(Diagnosis& diagnosis) {
    for (PortDiagnosis& port : diagnosis.ports) ports_[port.port->name] = &port;
  }
  PortDiagnosis* operator()(const std::string& name) const {
    const auto found = ports_.find(name);
    return found != ports_.end() ? found->second : nullptr;
  }

 private:
  std::map<std::string_view, PortDiagnosis*> ports_;
};

}  // namespace

void find_senders(Diagnosis& diagnosis) {
  const PortsByName named(diagnosis);
  for (const RunSummary& run : diagnosis.runs) {
    for (const readers::Placement& placement : run.run->placements) {
      PortDiagnosis* receiver = named(placement.sends_to);
      if (receiver != nullptr && receiver->sender.empty()) receiver->sender = placement.port;
    }
  }
  for (PortDiagnosis& port : diagnosis.ports) {
    if (const PortDiagnosis* sender = named(port.sender.empty() ? port.port->peer : port.sender))
      port.sending_port = sender->port;
  }
}

void compare_ends(const Settings& settings, Diagnosis& diagnosis) {
  const PortsByName named(diagnosis);
  for (PortDiagnosis& port : diagnosis.ports) {
    const PortDiagnosis* far = named(port.port->peer);
    if (far != nullptr) judge_path_loss(settings, *far, port);
    if (!receives_badly(port)) continue;
    // Both directions of a link have one speed and width, so the other end says nothing of those.
    if (!port.port->peer.empty() && !port.has("speed") && !port.has("width"))
      port.add({Verdict::unknown, "other_end", other_end_text(port.port->peer, far)});
    if (port.sending_port != nullptr) add_sender(*port.sending_port, port);
  }
}

}  // namespace ringfault::doctor
