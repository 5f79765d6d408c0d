#include <fmt/core.h>

#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/association.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/rules.hpp"

namespace ringfault::doctor {
namespace {

struct Sign {
  Counter counter;
  Cause cause;
  const char* meaning;
  // And no mere delay.
  bool is_drop;
  // A bad link causes it too.
  bool follows_any_loss = false;
};

constexpr const char* kHostDrops = "the host drops packets that arrived intact";
constexpr const char* kQueuesFill = "queues in the fabric are full";
constexpr const char* kSwitchDrops =
    "a switch drops packets at its input, because its buffers are full or a filter rejects them";
constexpr const char* kUnseenDrops = "packets are lost where no port shows a line error";

// The most telling first.
constexpr std::array kSigns{
    Sign{Counter::rx_missed, Cause::host, kHostDrops, true},
    Sign{Counter::out_of_buffer, Cause::host, kHostDrops, true},
    Sign{Counter::rx_discards, Cause::host, kHostDrops, true},
    Sign{Counter::tx_discards, Cause::congestion, kQueuesFill, true},
    Sign{Counter::ingress_discards, Cause::congestion, kSwitchDrops, true},
    Sign{Counter::rx_pause, Cause::congestion, kQueuesFill, false},
    Sign{Counter::ecn_marked, Cause::congestion, kQueuesFill, false},
    Sign{Counter::cnp_handled, Cause::congestion, kQueuesFill, false},
    Sign{Counter::cnp_sent, Cause::congestion, kQueuesFill, false},
    Sign{Counter::transmit_wait, Cause::congestion, kQueuesFill, false},
    Sign{Counter::tx_pause, Cause::congestion, "the port asks its switch to pause", false},
    Sign{Counter::out_of_sequence, Cause::congestion, kUnseenDrops, true, true},
    Sign{Counter::packet_seq_err, Cause::congestion, kUnseenDrops, true, true},
    Sign{Counter::timeouts, Cause::congestion, kUnseenDrops, true, true},
    Sign{Counter::retransmissions, Cause::congestion, kUnseenDrops, true, true}};

// Every busy port drops and pauses a little.
bool is_notable(const Settings& settings, const readers::Port& port, const Sign& sign) {
  const Count& count = port[sign.counter];
  const double amount = amount_of(count).value_or(0);
  if (amount == 0) return false;
  const bool is_large_share =
      amount >= settings.causes.least_drop_share * amount_of(port[Counter::rx_packets]).value_or(0);
  const bool are_many = amount >= settings.causes.least_count;
  // A healthy switch discards some packets at its input, such as those of its control protocols.
  if (sign.counter == Counter::ingress_discards && !(is_large_share && are_many)) return false;
  if (const auto rate = rate_of(count)) return *rate >= settings.causes.least_per_second;
  return is_large_share && (sign.is_drop || are_many);
}

// Many drops or pauses can slow every step alike, and then nothing follows them.
bool may_slow_all_steps(const Settings& settings, const readers::Port& port, const Sign& sign) {
  // IEEE 802.3 lets one frame ask for 65,535 quanta of 512 bit times.
  constexpr double kLongestPauseInBits = 65535.0 * 512;
  const double rate = rate_of(port[sign.counter]).value_or(0);
  if (sign.counter != Counter::rx_pause && sign.counter != Counter::tx_pause)
    return sign.is_drop && rate >= settings.causes.steady_drops_per_second;
  const double speed = speed_of(port, settings).value_or(settings.fastest_bits_per_second);
  return rate * kLongestPauseInBits / speed >= settings.causes.least_slowdown;
}

bool follows_steps(const Settings& settings, const Timeline& timeline, const Track& track) {
  if (timeline.rises_at_shift(track, settings.steps.lag)) return true;
  const auto found = associate(track, timeline.lost_share(), timeline.bins_in(settings.steps.lag));
  return found && found->correlation >= settings.steps.least_correlation &&
         found->p_value * kSigns.size() <= settings.steps.false_alarms;
}

// One of each cause.
void keep_likelier(const OtherCause& cause, std::vector<OtherCause>& causes) {
  const auto earlier = std::ranges::find(causes, cause.cause, &OtherCause::cause);
  if (earlier == causes.end()) {
    causes.push_back(cause);
  } else if (cause.weight() > earlier->weight()) {
    *earlier = cause;
  }
}

using Ports = std::vector<PortDiagnosis*>;

double line_losses_of(const PortDiagnosis& port) {
  const Count* losses = loss_count(*port.port);
  return losses != nullptr ? amount_of(*losses).value_or(0) : 0;
}

// A NIC's own line losses explain its own gaps only. The losses of a port that counts no gaps, such
// as a switch's, may explain the gaps of any NIC.
Ports with_unexplained_gaps(Diagnosis& diagnosis) {
  Ports ports;
  double gaps = 0, losses_elsewhere = 0;
  for (PortDiagnosis& port : diagnosis.ports) {
    const Count& own = (*port.port)[Counter::out_of_sequence];
    if (port.verdict == Verdict::bad && loss_count(*port.port) == nullptr) return {};
    if (!own.known()) {
      losses_elsewhere += line_losses_of(port);
    } else if (port.verdict != Verdict::bad && amount_of(own) > 2 * line_losses_of(port)) {
      gaps += amount_of(own).value_or(0);
      ports.push_back(&port);
    }
  }
  return gaps > 2 * losses_elsewhere ? ports : Ports();
}

void look_for(const Sign& sign, const Ports& candidates, const Settings& settings,
              const Timeline* timeline, Diagnosis& diagnosis) {
  Ports ports;
  std::vector<const Count*> counts;
  for (PortDiagnosis* port : candidates) {
    const Count& count = (*port->port)[sign.counter];
    if (amount_of(count) > 0) counts.push_back(&count);
    if (is_notable(settings, *port->port, sign)) ports.push_back(port);
  }
  const Track rate = timeline != nullptr && !counts.empty() ? timeline->mean_rate(counts) : Track();
  const bool compared = timeline != nullptr && known_in(rate) > 0;
  const bool follows = compared && follows_steps(settings, *timeline, rate);
  const auto amount = [&](const PortDiagnosis* port) {
    return amount_of((*port->port)[sign.counter]);
  };
  if (ports.empty() && follows) {
    for (PortDiagnosis* port : candidates) {
      if (amount(port) > 0) ports.push_back(port);
    }
  }
  if (ports.empty()) return;
  const readers::Port& worst = *(*std::ranges::max_element(ports, {}, amount))->port;
  const bool aside = compared && !follows && !may_slow_all_steps(settings, worst, sign);
  const std::string opening = aside ? "" : fmt::format("{}: ", sign.meaning);
  const auto reading = [&](const readers::Port& port) {
    const Count& count = port[sign.counter];
    return fmt::format("{} counted {}", count.origin, amount_text(count, "time"));
  };
  for (PortDiagnosis* port : ports) {
    if (!port->has(name_of(sign.cause)))
      port->add({Verdict::unknown, name_of(sign.cause), opening + reading(*port->port)});
  }
  std::string text = fmt::format("{}on {}, {}", opening, worst.name, reading(worst));
  if (ports.size() > 1)
    text += ", and it counts on " + counted(std::ssize(ports) - 1, "other port");
  if (follows) text += "; steps slow down with it";
  if (compared && !follows) text += "; the step time does not follow it";
  keep_likelier({sign.cause, text, follows, !worst[sign.counter].growth, aside},
                diagnosis.other_causes);
}

void look_at_traffic(const Settings& settings, const Timeline& timeline, Diagnosis& diagnosis) {
  std::vector<const Count*> counts;
  for (const PortDiagnosis& port : diagnosis.ports) {
    if (const Count* traffic = traffic_count(*port.port)) counts.push_back(traffic);
  }
  if (!follows_steps(settings, timeline, timeline.mean_rate(counts))) return;
  diagnosis.other_causes.push_back(
      {Cause::traffic, "steps are slower when the ports carry more traffic", true});
}

}  // namespace

void find_other_causes(const Settings& settings, const Timeline* timeline, Diagnosis& diagnosis) {
  std::vector<OtherCause>& causes = diagnosis.other_causes;
  const bool line_loses = std::ranges::any_of(diagnosis.ports, [&](const PortDiagnosis& port) {
    const Count* losses = loss_count(*port.port);
    return port.verdict == Verdict::bad &&
           (losses == nullptr || amount_of(*losses) > 0 || port.has("path")) &&
           (!port.cost || port.cost->slowdown >= settings.steps.least_cost);
  });
  double line_losses = 0;
  Ports all;
  for (PortDiagnosis& port : diagnosis.ports) {
    line_losses += line_losses_of(port);
    all.push_back(&port);
  }
  const auto total_of = [&](Counter counter) {
    double total = 0;
    for (const PortDiagnosis& port : diagnosis.ports)
      total += amount_of((*port.port)[counter]).value_or(0);
    return total;
  };
  // A few discards at the outputs must not hide many at the inputs.
  auto signs = kSigns;
  if (total_of(Counter::ingress_discards) > total_of(Counter::tx_discards)) {
    std::iter_swap(std::ranges::find(signs, Counter::ingress_discards, &Sign::counter),
                   std::ranges::find(signs, Counter::tx_discards, &Sign::counter));
  }
  for (const Sign& sign : signs) {
    const double total = total_of(sign.counter);
    const bool host_drops = std::ranges::any_of(causes, [](const OtherCause& other) {
      return other.cause == Cause::host && !other.is_aside;
    });
    if (!sign.follows_any_loss || !(line_loses || host_drops || 2 * line_losses >= total)) {
      look_for(sign, all, settings, timeline, diagnosis);
    } else if (sign.counter == Counter::out_of_sequence && !host_drops) {
      look_for(sign, with_unexplained_gaps(diagnosis), settings, timeline, diagnosis);
    }
  }
  if (timeline != nullptr) look_at_traffic(settings, *timeline, diagnosis);
}

}  // namespace ringfault::doctor
