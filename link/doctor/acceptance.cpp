#include "ringfault/link/doctor/acceptance.hpp"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/model/line.hpp"
#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::doctor {
namespace {

using Result = Acceptance::Result;

// The bits over which the losses were counted: the same readings, or the same lifetime.
std::optional<double> bits_measured(const readers::Port& port, const Count& losses,
                                    std::optional<double> speed) {
  const auto same_span = [&](Counter counter) {
    const Count& count = port[counter];
    return count.growth.has_value() == losses.growth.has_value() ? amount_of(count) : std::nullopt;
  };
  // Without any loss, the time before the first reading counts too.
  const bool whole_life = losses.total == 0 && losses.resets == 0;
  if (whole_life && speed && port.seconds_since_clear) return *speed * *port.seconds_since_clear;
  if (const auto bits = same_span(Counter::received_bits)) return bits;
  if (speed && losses.growth && losses.growth->seconds) return *speed * *losses.growth->seconds;
  if (const auto codewords = same_span(Counter::codewords))
    return *codewords * 8 * link::kCodewordBytes;
  return std::nullopt;
}

// What is worth watching in an old link is a defect in a new one.
bool is_defect(const Finding& finding, const PortDiagnosis& port) {
  const auto& retrainings = (*port.port)[Counter::link_recoveries].growth;
  return readers::is_one_of(finding.rule,
                            "temperature voltage rx_power path_loss advice speed width") ||
         (finding.rule == "ber" && port.high_ber) ||
         (finding.rule == "link_down" && retrainings && retrainings->increase > 0);
}

Acceptance::Port accept_port(const PortDiagnosis& judged, const Settings& settings) {
  const readers::Port& port = *judged.port;
  const auto speed = speed_of(port, settings);
  const Count* losses = loss_count(port);
  const auto bits = losses != nullptr ? bits_measured(port, *losses, speed) : std::nullopt;
  Acceptance::Port result{port.name};
  const double needed = bits_to_measure(settings);
  if (speed) result.seconds_needed = needed / *speed;
  if (speed && bits) result.seconds_measured = *bits / *speed;
  const auto end = [&](Result outcome, std::string why) {
    result.result = outcome;
    result.why = std::move(why);
    return result;
  };
  if (judged.verdict == Verdict::bad) return end(Result::fail, judged.findings.front().text);
  if (port.up == false) return end(Result::fail, "the link is down");
  for (const Finding& finding : judged.findings) {
    if (is_defect(finding, judged)) return end(Result::fail, finding.text);
  }
  if (const double ber = port.post_fec_ber.last().value_or(0); ber > settings.accept.ber)
    return end(Result::fail, "post-FEC BER " + ratio_text(ber) + ", above the target");
  if (losses == nullptr)
    return end(Result::incomplete, "no count of uncorrectable codewords or CRC errors");
  if (losses->saturated)
    return end(Result::incomplete, losses->origin + " is stuck at its ceiling");
  if (amount_of(*losses) > 0)
    return end(Result::fail, amount_text(*losses, "error") + ", so the BER is not shown");
  for (const Finding& finding : judged.findings) {
    if (readers::is_one_of(finding.rule,
                           "unknown_counter missing flag dark line_error replay stomped"))
      return end(Result::incomplete, finding.text);
  }
  if (judged.read_in_part) return end(Result::incomplete, "its file was read only in part");
  if (!bits)
    return end(Result::incomplete,
               "the time measured is unknown: give two readings with times, and ports.speed");
  if (*bits >= needed) return result;
  return end(Result::incomplete,
             speed ? fmt::format("measured for {} of {}", format_duration(Duration(*bits / *speed)),
                                 format_duration(Duration(needed / *speed)))
                   : fmt::format("measured for {:.3g} of {:.3g} bits", *bits, needed));
}

}  // namespace

double bits_to_measure(const Settings& settings) {
  return -std::log1p(-settings.accept.confidence) / settings.accept.ber;
}

Acceptance::Acceptance(const Diagnosis& diagnosis, const readers::Evidence& evidence,
                       const Settings& settings)
    : unread_files(std::ssize(evidence.unread)), events(std::ssize(evidence.events)) {
  std::set<std::string> seen;
  for (const PortDiagnosis& port : diagnosis.ports) {
    ports.push_back(accept_port(port, settings));
    seen.insert(port.port->name);
  }
  for (const readers::Port& port : evidence.ports) {
    if (!port.peer.empty() && seen.insert(port.peer).second)
      ports.push_back({port.peer, Result::incomplete, "it is in the map, but in no other file"});
  }
  if (ports.empty() || unread_files > 0 || events > 0) result = Result::incomplete;
  for (const Port& port : ports) result = std::max(result, port.result);
}

const char* name_of(Acceptance::Result result) {
  constexpr std::array kNames{"pass", "incomplete", "fail"};
  return kNames[static_cast<std::size_t>(result)];
}

}  // namespace ringfault::doctor
