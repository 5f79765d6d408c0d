#include <fmt/core.h>

#include <cmath>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/port_test.hpp"
#include "ringfault/link/doctor/rules.hpp"

// If nothing follows the steps, they are moved by each half hour up to 14 h either way, beside the
// ports with most errors. The p-value allows for those tests too. A match makes no suspect, and
// only tells the user how to ask again.
namespace ringfault::doctor {
namespace {

constexpr std::size_t kPortsTriedInOtherZones = 12;
constexpr int kMostHalfHours = 28;

// Chosen without a look at the steps, so only these count as tests.
std::vector<PortDiagnosis> noisiest_ports(const Diagnosis& diagnosis) {
  std::vector<PortDiagnosis> ports = diagnosis.ports;
  std::ranges::stable_sort(ports, std::greater(), [](const PortDiagnosis& port) {
    const auto gained = [](const Count* count) {
      return count != nullptr && count->growth ? count->growth->increase : 0;
    };
    return std::tuple(gained(loss_count(*port.port)), port.pre_fec_ber,
                      gained(corrected_count(*port.port)));
  });
  ports.resize(std::min(ports.size(), kPortsTriedInOtherZones));
  return ports;
}

std::vector<RateTest> tests_with_steps_earlier(double seconds, RunSummary summary,
                                               const readers::Evidence& counters,
                                               std::vector<PortDiagnosis>& ports,
                                               const Settings& settings) {
  readers::Run moved{summary.run->name, summary.run->clock, summary.run->steps};
  for (readers::StepRecord& record : moved.steps) {
    if (record.end_time) *record.end_time -= seconds;
  }
  summary.run = &moved;
  if (summary.shift && summary.shift->time) *summary.shift->time -= seconds;
  std::vector<RateTest> tests;
  if (const auto timeline = Timeline::of(counters, {summary}, Duration(0))) {
    for (PortDiagnosis& port : ports) test_port(settings, *timeline, port, tests);
  }
  return tests;
}

bool steps_are_explained(const Diagnosis& diagnosis) {
  return std::ranges::any_of(diagnosis.ports,
                             [](const PortDiagnosis& port) {
                               return port.effect &&
                                      (port.effect->significant || port.effect->rose_at_shift);
                             }) ||
         std::ranges::any_of(diagnosis.other_causes, [](const OtherCause& other) {
           return other.follows_steps && other.cause != Cause::compute &&
                  other.cause != Cause::network;
         });
}

void tell_of_zone(const RateTest& test, int half_hours, const std::string& run,
                  Diagnosis& diagnosis) {
  const std::string file = run.substr(0, run.rfind(" (run "));
  const int size = std::abs(half_hours);
  diagnosis.answer += fmt::format(
      " But with the steps {:g} h {}, they follow the {} of {} (r = {:.2f}): a time zone is "
      "probably wrong.",
      size / 2.0, half_hours > 0 ? "earlier" : "later", test.effect.signal, test.port->port->name,
      test.effect.correlation);
  if (diagnosis.cause != Cause::link) diagnosis.cause = Cause::unknown;
  diagnosis.next_steps.insert(
      diagnosis.next_steps.begin(),
      fmt::format("ask again with --time-zone {0}={1}{2:02}:{3:02} if that log names no zone and "
                  "the counters are in UTC, or else with --clock-offset {0}={4}min",
                  file, half_hours > 0 ? '+' : '-', size / 2, size % 2 * 30, -30 * half_hours));
}

}  // namespace

void suggest_time_zone(const Settings& settings, Diagnosis& diagnosis) {
  const auto run = std::ranges::find_if(diagnosis.runs, [](const RunSummary& one) {
    return one.role == RunRole::main && one.run->clock == readers::Clock::utc && one.median;
  });
  if (run == diagnosis.runs.end() || steps_are_explained(diagnosis)) return;
  std::vector<PortDiagnosis> ports = noisiest_ports(diagnosis);
  readers::Evidence counters;
  for (const PortDiagnosis& port : ports) counters.ports.push_back(*port.port);
  std::vector<std::pair<RateTest, int>> tried;
  for (int half_hours = -kMostHalfHours; half_hours <= kMostHalfHours; ++half_hours) {
    if (half_hours == 0) continue;
    for (const RateTest& test :
         tests_with_steps_earlier(1800.0 * half_hours, *run, counters, ports, settings))
      tried.emplace_back(test, half_hours);
  }
  const auto family = static_cast<double>(tried.size());
  std::erase_if(tried, [&](const auto& one) {
    const RateTest& test = one.first;
    return test.effect.p_value * family > settings.steps.false_alarms ||
           test.effect.correlation < settings.steps.least_correlation ||
           test.cost.slowdown < settings.steps.least_cost;
  });
  const auto best = std::ranges::max_element(
      tried, {}, [](const auto& one) { return one.first.effect.correlation; });
  if (best != tried.end()) tell_of_zone(best->first, best->second, run->run->name, diagnosis);
}

}  // namespace ringfault::doctor
