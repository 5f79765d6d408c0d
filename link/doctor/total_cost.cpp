#include "ringfault/link/doctor/total_cost.hpp"

#include <numeric>

#include "ringfault/link/doctor/costs.hpp"
#include "ringfault/link/doctor/joint_fit.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/quiet_cost.hpp"
#include "ringfault/link/doctor/timeout_cost.hpp"

namespace ringfault::doctor {
namespace {

using Ports = std::vector<PortDiagnosis*>;

// Gives each port its part of the cost, in proportion to its weight.
void share_out(const Cost& cost, const Ports& ports, const std::vector<double>& weights) {
  const double all = std::reduce(weights.begin(), weights.end());
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const double part = all > 0 ? weights[i] / all : 1 / static_cast<double>(ports.size());
    Cost& own = ports[i]->cost.emplace(cost);
    own.slowdown *= part;
    if (own.interval) own.interval = {own.interval->low * part, own.interval->high * part};
  }
}

// The ports whose errors were fitted as rates a second.
Cost total_of(const Settings& settings, const Timeline& timeline,
              const std::vector<RateTest>& fitted) {
  if (fitted.size() == 1) {
    std::optional<Cost>& cost = fitted[0].port->cost;
    if (fitted[0].of_timeouts())
      cost =
          with_steady_drops(cost.value_or(Cost()), steady_drop_share(settings, timeline, fitted));
    return cost.value_or(Cost());
  }
  if (const auto joint = fit_together(settings, timeline, fitted)) return *joint;
  double sum = 0, half = 0;
  for (const RateTest& test : fitted) {
    sum += test.port->cost.value_or(Cost()).slowdown;
    half += half_width_of(test.port->cost.value_or(Cost()));
  }
  return within(sum, half);
}

// Prices the ports by the best method that the steps allow for each, and takes them out of `open`.
// A fit to rates a second fails for large costs, because a longer step then lowers the rate.
Cost cost_by_steps(const Settings& settings, const Timeline& timeline, const Diagnosis& diagnosis,
                   std::vector<RateTest> fitted, Ports& open) {
  Cost total = within(0, 0);
  const auto add = [&](const Cost& cost, const Ports& ports) {
    total = sum_of(total, cost);
    const auto is_priced = [&](auto* port) { return std::ranges::count(ports, port) > 0; };
    std::erase_if(fitted, [&](const RateTest& test) { return is_priced(test.port); });
    std::erase_if(open, is_priced);
  };
  const int lag = fitted.empty() ? 0 : fitted.front().lag;
  auto timeouts = cost_of_timeouts(settings, timeline, diagnosis, open, lag);
  if (!timeouts || !timeouts->is_large) {
    if (const auto quiet = large_cost_beyond_quiet_times(timeline, open)) {
      share_out(quiet->cost, quiet->ports, quiet->weights);
      add(quiet->cost, quiet->ports);
      timeouts = cost_of_timeouts(settings, timeline, diagnosis, open, lag);
    }
  }
  // Fitted apart, the timeouts of several ports would miss their overlap, or count twice.
  constexpr double kManyTimeouts = 12;
  const auto are_many = [=](double count) { return count >= kManyTimeouts; };
  if (timeouts && !timeouts->is_large && std::ranges::count_if(timeouts->weights, are_many) < 2) {
    Ports unfitted = open;
    for (const RateTest& test : fitted) std::erase(unfitted, test.port);
    timeouts = cost_of_timeouts(settings, timeline, diagnosis, unfitted, lag);
  }
  if (timeouts) {
    share_out(timeouts->cost, timeouts->ports, timeouts->weights);
    add(timeouts->cost, timeouts->ports);
  }
  if (!fitted.empty()) total = sum_of(total, total_of(settings, timeline, fitted));
  for (const RateTest& test : fitted) std::erase(open, test.port);
  return total;
}

bool has_no_timeouts(const PortDiagnosis& port) {
  return port.sending_port != nullptr && rate_of((*port.sending_port)[Counter::timeouts]) == 0;
}

}  // namespace

void add_up_costs(const Settings& settings, const Timeline* timeline, std::vector<RateTest> fitted,
                  Diagnosis& diagnosis) {
  std::erase_if(fitted, [](const RateTest& test) { return !test.port->cost; });
  Ports open;
  for (PortDiagnosis& port : diagnosis.ports) {
    if (port.cost) open.push_back(&port);
  }
  const std::size_t ports = open.size();
  const Cost by_steps = timeline != nullptr
                            ? cost_by_steps(settings, *timeline, diagnosis, std::move(fitted), open)
                            : within(0, 0);
  // The short stalls of several links overlap, as in steady_drop_share, so the largest counts.
  Cost worst = within(0, 0);
  for (PortDiagnosis* port : open) {
    Cost cost = port->cost.value_or(Cost());
    if (!cost.interval && has_no_timeouts(*port)) port->cost = cost = of_drops(cost.slowdown);
    if (cost.slowdown > worst.slowdown) worst = cost;
  }
  if (ports < 2) return;
  const bool hides_cost = std::ranges::any_of(
      open, [&](const PortDiagnosis* port) { return may_have_unseen_cost(settings, *port); });
  if (open.size() == ports) {
    diagnosis.total_cost = worst;
  } else if (hides_cost) {
    const double least = by_steps.interval ? by_steps.interval->low : by_steps.slowdown;
    diagnosis.total_cost = {least, std::nullopt, Cost::Basis::lower_bound};
  } else {
    const bool is_modelled = worst.basis == Cost::Basis::modelled;
    diagnosis.total_cost = sum_of(by_steps, is_modelled ? of_drops(worst.slowdown) : worst);
  }
}

}  // namespace ringfault::doctor
