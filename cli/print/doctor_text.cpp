#include "ringfault/cli/print/doctor_text.hpp"

#include <fmt/format.h>

#include <cmath>
#include <span>

#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/doctor.hpp"
#include "ringfault/link/doctor/measures.hpp"

namespace ringfault::cli {
namespace {

using doctor::PortDiagnosis;
using doctor::Verdict;

constexpr std::size_t kScreenWidth = 100, kLabelWidth = 10;
constexpr std::size_t kEvidenceShown = 6, kPortsShown = 6, kRunsShown = 3;

// The label stands at the first, and a last line says how many were left out.
std::string folded_lines(const std::string& label, const std::vector<std::string>& lines,
                         std::size_t most = SIZE_MAX) {
  std::string text;
  for (std::size_t i = 0; i < std::min(lines.size(), most); ++i)
    text += folded_line(i == 0 ? label : "", lines[i]);
  if (lines.size() > most)
    text +=
        folded_line("", fmt::format("and {} more; --all shows them",
                                    with_commas(static_cast<std::int64_t>(lines.size() - most))));
  return text;
}

std::string place_text(const PortDiagnosis& suspect) {
  const readers::Port& port = *suspect.port;
  std::string text = port.name;
  if (!port.ranks.empty()) text += fmt::format(" ({})", numbered("rank", port.ranks));
  if (doctor::transmits_at_fault(suspect)) {
    text += port.peer.empty() ? ", sending" : ", sending to " + port.peer;
  } else if (!port.peer.empty()) {
    text += ", receiving from " + port.peer;
  } else {
    text +=
        suspect.sender.empty() ? ", receiving" : ", receiving on the path from " + suspect.sender;
  }
  if (!port.cable.empty()) text += ", cable " + port.cable;
  const auto lane = doctor::lane_at_fault(suspect);
  return text + (lane ? fmt::format(", lane {}", *lane) : "; no lane stands out");
}

std::string cost_text(const PortDiagnosis& port) {
  if (!port.cost)
    return "unknown: that takes drops counted over time, or step times beside the errors";
  const auto& [slowdown, interval, basis] = *port.cost;
  if (basis == doctor::Cost::Basis::lower_bound) {
    return fmt::format(
        "at least {} of step time, since too few steps were free of timeouts to show the rest",
        percent(slowdown));
  }
  if (!interval)
    return percent(slowdown) + " of step time, modelled from the drops; timeouts come on top";
  return fmt::format("{} of step time (95% interval {} to {}), {}", percent(slowdown),
                     percent(interval->low), percent(interval->high),
                     basis == doctor::Cost::Basis::fitted ? "fitted to the steps"
                                                          : "mostly modelled from the drops");
}

std::string port_line(const PortDiagnosis& port) {
  std::vector<std::string> parts;
  parts.reserve(port.findings.size());
  for (const doctor::Finding& finding : port.findings) parts.push_back(finding.text);
  if (parts.size() > 2) parts.resize(2);
  if (parts.empty()) {
    if (port.pre_fec_ber) parts.push_back("pre-FEC BER " + doctor::ratio_text(*port.pre_fec_ber));
    if (port.temperature_c) parts.push_back(fmt::format("{:.1f} C", *port.temperature_c));
    const auto is_lit = [](const std::optional<double>& dbm) {
      return std::isfinite(dbm.value_or(-HUGE_VAL));
    };
    const auto dimmest = std::ranges::min_element(
        port.rx_power_dbm, {}, [&](const auto& dbm) { return is_lit(dbm) ? dbm : HUGE_VAL; });
    if (dimmest != port.rx_power_dbm.end() && is_lit(*dimmest))
      parts.push_back(fmt::format("Rx power from {:.2f} dBm", dimmest->value_or(0)));
    parts.insert(parts.end(), port.notes.begin(), port.notes.end());
  }
  if (port.cost) {
    const bool is_bound = port.cost->basis == doctor::Cost::Basis::lower_bound;
    parts.push_back((is_bound ? "costs at least " : "costs ") + percent(port.cost->slowdown));
  }
  return fmt::format("{}{}{}", port.port->name, parts.empty() ? "" : ": ", fmt::join(parts, "; "));
}

// The suspects after the first, and then the other ports from the worst down.
std::string other_ports_text(const doctor::Diagnosis& diagnosis, bool all) {
  std::vector<const PortDiagnosis*> ports, rest;
  for (const std::size_t suspect : diagnosis.suspects) ports.push_back(&diagnosis.ports[suspect]);
  for (const PortDiagnosis& port : diagnosis.ports) {
    const bool worth_a_line =
        all || diagnosis.ports.size() <= kPortsShown || port.verdict == Verdict::watch;
    if (worth_a_line && std::ranges::find(ports, &port) == ports.end()) rest.push_back(&port);
  }
  std::ranges::stable_sort(rest, std::greater(), [](const PortDiagnosis* port) {
    return std::tuple(port->verdict, port->findings.size(), port->pre_fec_ber);
  });
  if (!ports.empty()) ports.erase(ports.begin());
  ports.insert(ports.end(), rest.begin(), rest.end());
  const std::size_t most = diagnosis.suspects.empty() ? kPortsShown : kPortsShown / 2;
  const std::size_t shown = all ? ports.size() : std::min(ports.size(), most);
  std::string text;
  for (const PortDiagnosis* port : std::span(ports).first(shown))
    text += folded_line(name_of(port->verdict), port_line(*port));
  std::vector<std::string> counts;
  for (const Verdict verdict : {Verdict::bad, Verdict::watch, Verdict::clean, Verdict::unknown}) {
    const auto count = std::ranges::count(diagnosis.ports, verdict, &PortDiagnosis::verdict);
    if (count > 0) counts.push_back(fmt::format("{} {}", with_commas(count), name_of(verdict)));
  }
  if (counts.empty()) return text;
  const bool cut = shown + (diagnosis.suspects.empty() ? 0 : 1) < diagnosis.ports.size();
  return text + folded_line("ports", listed(counts) + (cut ? "; --all lists them" : ""));
}

std::string run_line(const doctor::RunSummary& run) {
  const std::string name = run.run->name + (run.run->simulated ? " (simulated)" : "");
  if (!run.median)
    return fmt::format("{}: {}, without times", name,
                       counted(std::ssize(run.run->steps), "record"));
  return fmt::format("{}: {}; median {:.4g} s, mean {:.4g} s, p99 {:.4g} s", name,
                     counted(run.timed_steps, "step"), *run.median, run.mean.value_or(0),
                     run.p99.value_or(0));
}

}  // namespace

std::string folded_line(const std::string& label, const std::string& text) {
  const std::size_t indent = std::max(kLabelWidth, label.size() + 1);
  std::string safe = printable(text);
  std::ranges::replace(safe, '\n', ' ');
  std::string lines = fmt::format("{:<{}}", label, indent);
  std::size_t used = indent;
  for (const std::string_view word : split(safe, ' ')) {
    if (used > indent && used + 1 + word.size() > kScreenWidth) {
      lines += fmt::format("\n{:<{}}", "", indent + 1);
      used = indent + 1;
    }
    lines.append(used > indent ? " " : "").append(word);
    used += (used > indent ? 1 : 0) + word.size();
  }
  return lines + "\n";
}

std::string diagnosis_text(const doctor::Diagnosis& diagnosis, const readers::Evidence& evidence,
                           bool all) {
  std::string text = folded_line("answer", diagnosis.answer) + "\n";
  if (!diagnosis.suspects.empty()) {
    const PortDiagnosis& suspect = diagnosis.ports[diagnosis.suspects.front()];
    std::vector<std::string> findings;
    findings.reserve(suspect.findings.size());
    for (const doctor::Finding& finding : suspect.findings) findings.push_back(finding.text);
    text += folded_line("port", place_text(suspect)) +
            folded_lines("evidence", findings, all ? SIZE_MAX : kEvidenceShown) +
            folded_line("cost", cost_text(suspect));
  }
  std::vector<std::string> steps, causes, ranks, events, runs, unread;
  for (const std::string& step : diagnosis.next_steps)
    steps.push_back(diagnosis.next_steps.size() > 1 ? fmt::format("{}. {}", steps.size() + 1, step)
                                                    : step);
  for (const doctor::OtherCause& other : diagnosis.other_causes) {
    if (other.cause != diagnosis.cause) causes.push_back(other.text);
  }
  for (const doctor::RunSummary& run : diagnosis.runs) {
    runs.push_back(run_line(run));
    for (const doctor::SlowRank& slow : run.slow_ranks) {
      const auto tells_it = [&](const std::string& line) {
        return line.find(slow.text) != std::string::npos;
      };
      if (diagnosis.runs.size() > 1) {
        ranks.push_back(fmt::format("{}: {}", run.run->name, slow.text));
      } else if (!tells_it(diagnosis.answer) && std::ranges::none_of(causes, tells_it)) {
        ranks.push_back(slow.text);
      }
    }
  }
  for (const doctor::EventGroup& group : diagnosis.events) events.push_back(group.text);
  for (const readers::UnreadFile& file : evidence.unread) unread.push_back(file.name);
  text += folded_lines("next", steps) + (steps.empty() ? "" : "\n");
  text +=
      folded_lines("also", causes) + folded_lines("ranks", ranks, all ? SIZE_MAX : kPortsShown) +
      folded_lines("events", events, all ? SIZE_MAX : kPortsShown) +
      other_ports_text(diagnosis, all) + folded_lines("steps", runs, all ? SIZE_MAX : kRunsShown) +
      folded_lines("compared", diagnosis.comparisons);
  return unread.empty() ? text
                        : text + folded_line("not read", listed(unread) + ", in whole or in part");
}

std::string acceptance_text(const doctor::Acceptance& acceptance, bool all) {
  using Result = doctor::Acceptance::Result;
  std::string text;
  for (const Result result : {Result::fail, Result::incomplete}) {
    std::vector<std::string> lines;
    for (const auto& port : acceptance.ports) {
      if (port.result == result) lines.push_back(fmt::format("{}: {}", port.name, port.why));
    }
    text += folded_lines(result == Result::fail ? "failed" : "unproven", lines,
                         all ? SIZE_MAX : kPortsShown);
  }
  if (acceptance.events > 0)
    text += folded_line(
        "unproven",
        counted(acceptance.events, "line") +
            " of the logs with an Xid or an NCCL error; without --accept they are listed");
  const auto passed =
      std::ranges::count(acceptance.ports, Result::pass, &doctor::Acceptance::Port::result);
  return text +
         folded_line("result",
                     fmt::format("{}: {} of {} passed{}", name_of(acceptance.result),
                                 with_commas(passed), counted(std::ssize(acceptance.ports), "port"),
                                 acceptance.unread_files > 0
                                     ? fmt::format(", and {} could not be read whole",
                                                   counted(acceptance.unread_files, "file"))
                                     : ""));
}

}  // namespace ringfault::cli
