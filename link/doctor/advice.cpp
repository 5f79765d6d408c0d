#include <fmt/core.h>

#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/costs.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/rules.hpp"
#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::doctor {
namespace {

constexpr const char* kReadAgain =
    "these are lifetime totals: read them again under load, and give both files, to see if they "
    "still rise";

constexpr const char* kAddCounters =
    "add the ports' CRC and FEC counters: 'ethtool -S', 'perfquery -x' or 'mlxlink -c', or the "
    "folder of 'ringfault link watch'";

constexpr const char* kCheckEnds =
    "check that both ends are enabled, and that the cable is plugged in";

std::string shift_text(const Shift& shift) {
  return fmt::format("steps went from {:.4g} s to {:.4g} s{} and stayed there", shift.before,
                     shift.after, shift.step ? " at step " + with_commas(*shift.step) : "");
}

std::optional<Shift> first_shift(const Diagnosis& diagnosis) {
  for (const RunSummary& run : diagnosis.runs) {
    if (run.role == RunRole::main && run.shift) return run.shift;
  }
  return std::nullopt;
}

// The first whose errors go with the step time, beyond chance or not.
const PortDiagnosis* following_port(const Diagnosis& diagnosis) {
  const auto found = std::ranges::find_if(
      diagnosis.ports, [](const PortDiagnosis& port) { return port.effect.has_value(); });
  return found != diagnosis.ports.end() ? &*found : nullptr;
}

// An NVLink has no optics, and no cable that an operator can clean.
void advise_on_nvlink(const readers::Port& port, std::vector<std::string>& steps) {
  steps.push_back(
      fmt::format("drain the node of {}, reset its GPUs and NVSwitches or reboot it, and read "
                  "'nvidia-smi nvlink -e' again under load",
                  port.name));
  steps.emplace_back(
      "if the errors return: look for Xid 74, Xids 144 to 150 and SXids in dmesg, run 'dcgmi diag "
      "-r 3', and give nvidia-bug-report.sh's output to the vendor");
}

// What to do about a finding that makes a port neither bad nor clean.
void advise_on_finding(const readers::Port& port, std::string_view rule,
                       std::vector<std::string>& steps) {
  if (port.is_nvlink()) return advise_on_nvlink(port, steps);
  if (rule == "speed" || rule == "width") {
    steps.push_back(
        fmt::format("reseat the cable at {} and reset the port; if it trains as low again, check "
                    "the settings at both ends, then swap the cable",
                    port.name));
  } else if (rule == "stomped") {
    steps.push_back("read the ports on the way to " + port.name +
                    ": the frames were damaged there");
  } else {
    steps.push_back(rule == "ber" ? kAddCounters
                                  : "look into that before you rely on " + port.name);
  }
}

void advise_on_link(const Settings& settings, const PortDiagnosis& suspect,
                    std::vector<std::string>& steps) {
  const readers::Port& port = *suspect.port;
  const std::string_view rule = suspect.findings.front().rule;
  const Count* losses = loss_count(port);
  if (losses != nullptr && !losses->growth && losses->total > 0) steps.emplace_back(kReadAgain);
  if (port.is_nvlink() || rule == "speed") return advise_on_finding(port, rule, steps);
  if (rule == "temperature")
    steps.emplace_back("restore the airflow to the module, and measure again");
  if (rule == "dark" && !suspect.has("down")) steps.emplace_back(kCheckEnds);
  if (!port.ranks.empty() && suspect.cost && suspect.cost->slowdown >= settings.steps.least_cost)
    steps.push_back(fmt::format("move {} off this port", numbered("rank", port.ranks)));
  if (rule == "path") {
    steps.push_back(fmt::format(
        "read the counters of the switch ports on the path to {}: their discards, and the errors "
        "of the links between them",
        port.name));
    return;
  }
  const std::string where =
      fmt::format("{} and at {}{}", port.name, port.peer.empty() ? "the other end" : port.peer,
                  port.cable.empty() ? "" : fmt::format(" (cable {})", port.cable));
  const bool copper = port.module.medium == readers::Medium::copper;
  steps.push_back(fmt::format("{} at {}, clear the counters and measure again{}",
                              copper ? "reseat the cable" : "clean the end faces", where,
                              suspect.effect ? ", for longer than its quiet spells" : ""));
  steps.push_back(fmt::format(
      "if it stays: swap the cable, {}then the port, one at a time, and measure after each",
      copper ? ""
             : (transmits_at_fault(suspect) ? "then this module, "
                                            : "then the module at each end, ")));
}

void advise_on_other(Cause cause, std::vector<std::string>& steps) {
  if (cause == Cause::host) {
    steps.emplace_back(
        "look at that host: its receive rings (ethtool -g), CPU load, PCIe width and NUMA "
        "placement");
  } else if (cause == Cause::congestion) {
    steps.emplace_back(
        "read the switches' counters: their discards, and the errors of the links between them");
    steps.emplace_back("check PFC and ECN on every hop, and what else shares the fabric");
  } else if (cause == Cause::traffic) {
    steps.emplace_back(
        "find what has more to send in the slow steps: evaluation, checkpoints, data or another "
        "job");
  } else if (cause == Cause::compute) {
    steps.emplace_back("time each GPU alone, and look at its clocks and throttling");
  }
}

void conclude_without_ports(const std::optional<Shift>& shift, Diagnosis& diagnosis) {
  diagnosis.answer = "No link can be judged from these files.";
  if (diagnosis.ports_beside_steps > 0) {
    diagnosis.answer = fmt::format(
        "In {}, no errors follow the step time beyond chance. That clears no link: the files have "
        "no losses or speed to judge by.",
        counted(diagnosis.ports_beside_steps, "port"));
    diagnosis.next_steps.emplace_back("give --speed, to turn the corrected counts into a BER");
  }
  diagnosis.next_steps.emplace_back(kAddCounters);
  if (!shift) return;
  diagnosis.answer += fmt::format(" The {}, as with one slow GPU.", shift_text(*shift));
  advise_on_other(Cause::compute, diagnosis.next_steps);
}

// A finding that could mean lost frames, where no counter shows whether it does. Null without one.
const Finding* open_finding(const PortDiagnosis& port) {
  if (port.verdict != Verdict::watch) return nullptr;
  const bool may_lose = port.high_ber && loss_count(*port.port) == nullptr;
  const auto found = std::ranges::find_if(port.findings, [&](const Finding& finding) {
    return readers::is_one_of(finding.rule, readers::kWarningRules) ||
           readers::is_one_of(finding.rule, "down line_error replay stomped") ||
           (may_lose && finding.rule == "ber");
  });
  return found != port.findings.end() ? &*found : nullptr;
}

// Without evidence of a cause, what the files lack decides what can be said.
void conclude_without_cause(const std::optional<Shift>& shift, Diagnosis& diagnosis) {
  const auto count = [&](Verdict verdict) {
    return std::ranges::count(diagnosis.ports, verdict, &PortDiagnosis::verdict);
  };
  const auto judged = std::ssize(diagnosis.ports) - count(Verdict::unknown);
  for (const PortDiagnosis& port : diagnosis.ports) {
    const Finding* finding = open_finding(port);
    if (finding == nullptr) continue;
    diagnosis.answer = fmt::format("No link is shown to be bad, but {} is not clean: {}.",
                                   port.port->name, finding->text);
    return advise_on_finding(*port.port, finding->rule, diagnosis.next_steps);
  }
  if (judged == 0) return conclude_without_ports(shift, diagnosis);
  diagnosis.cause = shift || !diagnosis.read_all ? Cause::unknown : Cause::none;
  diagnosis.answer = fmt::format(
      "No bad link in {}{}{}.", counted(judged, "port"),
      count(Verdict::unknown) > 0 ? " that could be judged" : "",
      diagnosis.ports_beside_steps > 0 ? ", and none whose errors follow the step time" : "");
  if (shift) diagnosis.answer += fmt::format(" But the {}.", shift_text(*shift));
  if (shift) advise_on_other(Cause::compute, diagnosis.next_steps);
  const auto counts_losses = [](const PortDiagnosis& port) {
    return loss_count(*port.port) != nullptr;
  };
  if (std::ranges::none_of(diagnosis.ports, counts_losses))
    diagnosis.next_steps.emplace_back(kAddCounters);
  if (count(Verdict::watch) > 0)
    diagnosis.next_steps.emplace_back(
        "read the watched ports again tomorrow, and give both files, to see if they get worse");
  if (diagnosis.comparisons.empty() && !diagnosis.runs.empty())
    diagnosis.next_steps.emplace_back(
        "if steps are slow, run on one node (--one-node) and with another mapping (--remapped)");
}

void conclude_on_doubt(const PortDiagnosis& port, Diagnosis& diagnosis) {
  diagnosis.answer = fmt::format(
      "No link is shown to be bad, but steps are slower when the errors of {} are high, which may "
      "be chance.",
      port.port->name);
  diagnosis.next_steps.push_back(
      fmt::format("record {} for longer, with its CRC errors and uncorrectable codewords, or run "
                  "without it (--remapped)",
                  port.port->name));
}

// A bad link is not why steps are slow if they were laid beside it, and it costs too little.
bool may_slow_steps(const Settings& settings, const Diagnosis& diagnosis) {
  if (diagnosis.suspects.empty()) return false;
  const PortDiagnosis& first = diagnosis.ports[diagnosis.suspects.front()];
  const bool doubtful = first.effect && !first.effect->significant && !first.effect->rose_at_shift;
  if (first.cost && first.cost->slowdown >= settings.steps.least_cost && !doubtful) return true;
  return diagnosis.other_causes.empty() || !diagnosis.other_causes.front().follows_steps;
}

// A single number stands only for a cost that is known to within a factor of two.
std::string slowdown_text(const Settings& settings, const Cost& cost) {
  if (cost.basis == Cost::Basis::lower_bound)
    return "at least " + percent(cost.slowdown) + " slower";
  if (!cost.interval) {
    return fmt::format("{} slower if each drop costs {}, and its timeouts come on top",
                       percent(cost.slowdown), format_duration(settings.steps.drop_cost));
  }
  const auto [low, high] = *cost.interval;
  if (high <= 2 * low) return "about " + percent(cost.slowdown) + " slower";
  return fmt::format(
      "{} {} slower{}", low < settings.steps.least_cost ? "up to" : percent(low) + " to",
      percent(high),
      cost.basis == Cost::Basis::modelled
          ? ", if a drop costs no more than " + format_duration(1.5 * settings.steps.drop_cost)
          : "");
}

std::string link_answer(const Settings& settings, const Diagnosis& diagnosis) {
  const PortDiagnosis& first = diagnosis.ports[diagnosis.suspects.front()];
  std::string answer = fmt::format(
      "{} link at {}", first.verdict == Verdict::bad ? "A bad" : "A suspect", first.port->name);
  if (first.cost && first.cost->slowdown >= settings.steps.least_cost) {
    const bool shown = first.verdict == Verdict::bad &&
                       (first.effect ? first.effect->significant : !first.has("steps"));
    answer += fmt::format(" {} steps {}", shown ? "makes" : "may make",
                          slowdown_text(settings, *first.cost));
  } else if (first.effect && first.cost) {
    answer +=
        fmt::format(", though it makes steps only about {} slower", percent(first.cost->slowdown));
  } else if (first.verdict == Verdict::bad && first.findings.front().rule == "speed") {
    answer += ", which is slower than the other ranks' links";
  } else if (first.has("steps") && !first.effect) {
    answer += ", which loses more frames since the steps slowed";
  } else if (diagnosis.ports_beside_steps > 0 && may_have_unseen_cost(settings, first)) {
    answer += ", which may slow all steps alike, by an amount that these files do not show";
  } else if (diagnosis.ports_beside_steps > 0 && !first.effect) {
    answer += ", though the step time does not show it";
  }
  const auto others = std::ssize(diagnosis.suspects) - 1;
  if (others == 0) return answer + ".";
  answer +=
      fmt::format("; {} too.", counted(others, "other port is suspect", "other ports are suspect"));
  if (const auto& total = diagnosis.total_cost;
      total && total->slowdown >= settings.steps.least_cost)
    answer += fmt::format(" Together they make steps {}.", slowdown_text(settings, *total));
  return answer;
}

void conclude_on_other(const Settings& settings, Diagnosis& diagnosis) {
  const OtherCause& other = diagnosis.other_causes.front();
  const bool judged = diagnosis.read_all && std::ranges::none_of(diagnosis.ports, open_finding) &&
                      std::ranges::any_of(diagnosis.ports, [](const PortDiagnosis& port) {
                        return port.verdict != Verdict::unknown;
                      });
  const char* opening = diagnosis.suspects.empty() ? "Not the links" : "Most likely not the links";
  diagnosis.cause = other.cause;
  if (!judged) opening = "No sign of a bad link";
  if (other.cause == Cause::network) opening = "The network, though no port is shown to be bad";
  diagnosis.answer = fmt::format("{}: {}.", opening, other.text);
  const auto network =
      std::ranges::find(diagnosis.other_causes, Cause::network, &OtherCause::cause);
  if (other.cause != Cause::network && network != diagnosis.other_causes.end())
    diagnosis.answer =
        fmt::format("Two causes: {}. And the network: {}.", other.text, network->text);
  if (!diagnosis.suspects.empty()) diagnosis.answer += " " + link_answer(settings, diagnosis);
  if (other.is_total) diagnosis.next_steps.emplace_back(kReadAgain);
  if (other.next_step.empty()) return advise_on_other(other.cause, diagnosis.next_steps);
  diagnosis.next_steps.push_back(other.next_step);
}

// The sentence that names the ports that are down. It is empty if there are none.
std::string down_answer(const Diagnosis& diagnosis) {
  std::vector<std::string> names;
  for (const PortDiagnosis& port : diagnosis.ports) {
    if (port.has("down")) names.push_back(port.port->name);
  }
  if (names.empty()) return {};
  return names.size() == 1 ? "The link at " + names.front() + " is down."
                           : "The links at " + listed(names) + " are down.";
}

}  // namespace

void advise(const Settings& settings, Diagnosis& diagnosis) {
  std::vector<OtherCause>& others = diagnosis.other_causes;
  const std::optional<Shift> shift = first_shift(diagnosis);
  const PortDiagnosis* following = following_port(diagnosis);
  const bool other_follows = std::ranges::any_of(others, &OtherCause::follows_steps);
  // By elimination, which needs ports that were watched while it happened.
  if (shift && diagnosis.ports_were_quiet_at_shift && !other_follows && following == nullptr &&
      std::ranges::count(others, Cause::network, &OtherCause::cause) == 0) {
    others.push_back({Cause::compute,
                      shift_text(*shift) +
                          ", and no port's errors, drops or pauses rose: most likely a slow GPU",
                      true});
  }
  std::ranges::stable_sort(others, std::greater(), &OtherCause::weight);
  const std::string down = down_answer(diagnosis);
  if (may_slow_steps(settings, diagnosis)) {
    diagnosis.cause = Cause::link;
    diagnosis.answer = link_answer(settings, diagnosis);
  } else if (following != nullptr && !other_follows) {
    conclude_on_doubt(*following, diagnosis);
  } else if (!others.empty() && !others.front().is_aside) {
    conclude_on_other(settings, diagnosis);
  } else if (down.empty()) {
    conclude_without_cause(shift, diagnosis);
  }
  if (!down.empty()) {
    diagnosis.answer += diagnosis.answer.empty() ? down : " " + down;
    diagnosis.next_steps.push_back(fmt::format("where a link is down, {}", kCheckEnds));
  }
  if (!diagnosis.read_all && diagnosis.cause != Cause::link)
    diagnosis.answer += " A part of the input was not read, so this clears no link.";
  if (diagnosis.suspects.empty()) return;
  const PortDiagnosis& first = diagnosis.ports[diagnosis.suspects.front()];
  advise_on_link(settings, first, diagnosis.next_steps);
  if (diagnosis.ports_beside_steps > 0 && may_have_unseen_cost(settings, first))
    diagnosis.next_steps.emplace_back(
        "to learn the cost, add all NICs' RDMA timeouts, as 'ringfault link watch' records them");
}

}  // namespace ringfault::doctor
