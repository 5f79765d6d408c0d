#include <fmt/core.h>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/rules.hpp"

// A switch port or a link between switches that drops packets leaves no line error at the hosts.
// Congestion comes and goes, and strikes many paths. A fault strikes one path, and stays.
namespace ringfault::doctor {
namespace {

constexpr double kNearlyAll = 0.95;
constexpr int kFewestPorts = 4;

double gained(const PortDiagnosis& port, Counter counter) {
  const auto& growth = (*port.port)[counter].growth;
  return growth ? growth->increase : 0;
}

// The one port that sees nearly all gaps in the sequence of packets, or null.
PortDiagnosis* only_port_with_gaps(Diagnosis& diagnosis) {
  PortDiagnosis* worst = nullptr;
  double all = 0, most = 0;
  int watched = 0;
  for (PortDiagnosis& port : diagnosis.ports) {
    watched += (*port.port)[Counter::out_of_sequence].growth ? 1 : 0;
    const double gaps = gained(port, Counter::out_of_sequence);
    all += gaps;
    if (gaps > most) std::tie(worst, most) = std::pair(&port, gaps);
  }
  return watched >= kFewestPorts && most >= kNearlyAll * all ? worst : nullptr;
}

// Whether it stood still until `time`, give or take `lag`, and has risen ever since.
bool rises_from(const Count& count, double time, double lag) {
  double quiet = 0, after = 0, rising = 0;
  for (const auto& [begin, end, increase] : count.increments()) {
    if (end < time - lag && increase > 0) return false;
    if (end < time - lag) quiet += end - begin;
    if (begin < time + lag) continue;
    after += end - begin;
    if (increase > 0) rising += end - begin;
  }
  return quiet > 0 && after >= quiet && rising >= kNearlyAll * after;
}

Cost cost_since(const readers::Run& run, const Shift& shift) {
  std::vector<double> slowdowns;
  for (const readers::StepRecord& record : run.steps) {
    if (record.seconds && record.end_time > shift.time)
      slowdowns.push_back(record.seconds.value_or(0) / shift.before - 1);
  }
  const Interval interval = interval_of_mean(slowdowns);
  return {(interval.low + interval.high) / 2, interval};
}

}  // namespace

void judge_paths(const Settings& settings, Diagnosis& diagnosis) {
  PortDiagnosis* port = only_port_with_gaps(diagnosis);
  if (port == nullptr || port->verdict == Verdict::bad) return;
  for (const Counter own : {Counter::rx_missed, Counter::out_of_buffer, Counter::rx_discards,
                            Counter::ecn_marked, Counter::cnp_sent, Counter::tx_pause}) {
    if (gained(*port, own) > 0) return;
  }
  const Count& gaps = (*port->port)[Counter::out_of_sequence];
  for (const RunSummary& run : diagnosis.runs) {
    const Shift shift = run.shift.value_or(Shift());
    if (run.role != RunRole::main || !shift.time || run.run->clock != gaps.clock() ||
        !rises_from(gaps, shift.time.value_or(0), settings.steps.lag.count()))
      continue;
    port->add({Verdict::bad, "path",
               fmt::format("packets are lost on the path to it, and on no other, ever since the "
                           "steps slowed: {}",
                           amount_text(gaps, "gap"))});
    port->cost = cost_since(*run.run, shift);
    return;
  }
}

}  // namespace ringfault::doctor
