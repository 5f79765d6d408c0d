#include "ringfault/link/doctor/total_cost.hpp"

#include "ringfault/link/doctor/costs.hpp"
#include "ringfault/link/doctor/joint_fit.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/timeout_cost.hpp"

namespace ringfault::doctor {
namespace {

// Ports whose timeouts are fitted as one count.
struct TimeoutGroup {
  std::vector<RateTest> tests;
  TimeoutShare share;
};

std::optional<TimeoutGroup> group_of(std::vector<RateTest> tests, const Timeline& timeline,
                                     const Diagnosis& diagnosis) {
  if (tests.empty()) return std::nullopt;
  std::vector<const Count*> counts(tests.size());
  std::ranges::transform(tests, counts.begin(), &RateTest::count);
  const auto share = timeout_share(timeline, diagnosis, counts, tests.front().lag);
  return share ? std::optional(TimeoutGroup{std::move(tests), *share}) : std::nullopt;
}

// The ports whose cost comes from a fit of their timeouts in each step. If timeouts take much of
// the time, or several ports have many, those are all ports with timeouts. Otherwise they are the
// ports without another fit.
std::optional<TimeoutGroup> timeout_group(const Timeline& timeline,
                                          const std::vector<RateTest>& fitted,
                                          Diagnosis& diagnosis) {
  static constexpr double kManyTimeouts = 12;
  std::vector<RateTest> tests;
  for (PortDiagnosis& port : diagnosis.ports) {
    const Count* timeouts = port.cost ? timeouts_caused_by(port) : nullptr;
    if (timeouts == nullptr || !timeouts->growth || timeouts->clock() != timeline.clock()) continue;
    const bool rose = timeline.rises_at_shift(timeline.rate(*timeouts), Duration(timeline.width()));
    tests.push_back({&port,
                     timeouts,
                     true,
                     {.rose_at_shift = rose},
                     {},
                     fitted.empty() ? 0 : fitted.front().lag});
  }
  const auto with_many = std::ranges::count_if(
      tests, [](const RateTest& test) { return amount_of(*test.count) >= kManyTimeouts; });
  if (auto all = group_of(tests, timeline, diagnosis);
      all && (with_many > 1 || all->share.is_large()))
    return all;
  std::erase_if(tests, [&](const RateTest& test) {
    return std::ranges::count(fitted, test.port, &RateTest::port) > 0;
  });
  return group_of(std::move(tests), timeline, diagnosis);
}

// Gives each port a part of the cost, in proportion to its timeouts.
Cost share_out(const Settings& settings, const Timeline& timeline, const TimeoutGroup& group) {
  const auto slowdown_of = [](double share) { return share / (1 - share); };
  const auto [low, high] = group.share.interval;
  const Cost of_timeouts =
      high < 1 ? Cost{slowdown_of(group.share.estimate), {{slowdown_of(low), slowdown_of(high)}}}
               : Cost{slowdown_of(low), std::nullopt, Cost::Basis::lower_bound};
  // Drops take a share of all the time, and so count for more the longer the steps have become.
  const double drops = steady_drop_share(settings, timeline, group.tests);
  const Cost total =
      with_steady_drops(of_timeouts, std::min(0.9, drops * (1 + of_timeouts.slowdown)));
  double all = 0;
  for (const RateTest& test : group.tests) all += amount_of(*test.count).value_or(0);
  for (const RateTest& test : group.tests) {
    const double part = amount_of(*test.count).value_or(0) / all;
    Cost& own = test.port->cost.emplace(total);
    own.slowdown *= part;
    if (own.interval) own.interval = {own.interval->low * part, own.interval->high * part};
  }
  return total;
}

// The ports whose errors were fitted as rates a second.
Cost total_of(const Settings& settings, const Timeline& timeline,
              const std::vector<RateTest>& fitted) {
  if (fitted.size() == 1 && fitted[0].of_timeouts()) {
    fitted[0].port->cost = with_steady_drops(fitted[0].port->cost.value_or(Cost()),
                                             steady_drop_share(settings, timeline, fitted));
  }
  if (const auto joint =
          fitted.size() > 1 ? fit_together(settings, timeline, fitted) : std::nullopt)
    return *joint;
  double sum = 0, half = 0;
  for (const RateTest& test : fitted) {
    sum += test.port->cost.value_or(Cost()).slowdown;
    half += half_width_of(test.port->cost.value_or(Cost()));
  }
  return fitted.size() == 1 ? fitted[0].port->cost.value_or(Cost()) : within(sum, half);
}

bool has_no_timeouts(const PortDiagnosis& port) {
  return port.sending_port != nullptr && rate_of((*port.sending_port)[Counter::timeouts]) == 0;
}

}  // namespace

void add_up_costs(const Settings& settings, const Timeline* timeline, std::vector<RateTest> fitted,
                  Diagnosis& diagnosis) {
  std::erase_if(fitted, [](const RateTest& test) { return !test.port->cost; });
  const auto group =
      timeline != nullptr ? timeout_group(*timeline, fitted, diagnosis) : std::nullopt;
  const auto is_in_group = [&](const PortDiagnosis* port) {
    return group && std::ranges::count(group->tests, port, &RateTest::port) > 0;
  };
  std::erase_if(fitted, [&](const RateTest& test) { return is_in_group(test.port); });
  Cost total = within(0, 0);
  if (timeline != nullptr && !fitted.empty()) total = total_of(settings, *timeline, fitted);
  if (timeline != nullptr && group) total = sum_of(total, share_out(settings, *timeline, *group));
  // The short stalls of several links overlap, as in steady_drop_share, so the largest counts.
  int ports = 0;
  Cost worst = within(0, 0);
  for (PortDiagnosis& port : diagnosis.ports) {
    if (!port.cost) continue;
    ++ports;
    if (is_in_group(&port) || std::ranges::count(fitted, &port, &RateTest::port) > 0) continue;
    if (!port.cost->interval && has_no_timeouts(port)) port.cost = of_drops(port.cost->slowdown);
    if (port.cost->slowdown > worst.slowdown) worst = *port.cost;
  }
  // Beside a fitted cost, the steps would have shown the timeouts if they mattered.
  if (!worst.interval && (group || !fitted.empty())) worst = of_drops(worst.slowdown);
  if (ports > 1) diagnosis.total_cost = sum_of(total, worst);
}

}  // namespace ringfault::doctor
