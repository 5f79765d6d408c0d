#include "ringfault/link/doctor/port_test.hpp"

#include <cmath>

#include "ringfault/link/doctor/association.hpp"
#include "ringfault/link/doctor/measures.hpp"

namespace ringfault::doctor {
namespace {

// The 95% interval of a fitted cost. Counters and steps are not read at the same moments, and lost
// time is only nearly proportional to the errors, so a part of the error does not shrink with the
// noise. An error costs more under load, so that part is larger where the load varies. Both sizes
// were measured on simulated incidents.
Cost with_interval(const Timeline& timeline, double slowdown, double standard_error) {
  constexpr double kDeviates = 1.96;
  const double error_of_the_model = timeline.load_varies() ? 0.06 : 0.02;
  const double half = kDeviates * std::hypot(standard_error, error_of_the_model * slowdown);
  return {slowdown, Interval{std::max(0.0, slowdown - half), slowdown + half}};
}

double variation_of(const Track& track) {
  const Track deviations = centred(track, track);
  return dot(deviations, deviations);
}

// What is left of errors that follow the load is only the inexactness of taking the load out.
bool is_explained(const Track& errors, const Track& left) {
  constexpr double kLeastLeft = 0.25;
  return variation_of(left) < kLeastLeft * variation_of(errors);
}

// A link that slows the job lowers its bytes a second, so taking those out would take the effect
// out too. What is taken out is the bytes a step, and only where errors rise with the traffic.
std::optional<Association> associate_beyond_traffic(const Timeline& timeline, const Track& errors,
                                                    const Track& lost, Track traffic, int lag) {
  const Track seconds = shifted(timeline.step_seconds(), lag);
  for (std::size_t i = 0; i < traffic.size(); ++i) traffic[i] *= seconds[i];
  const Track left = regress_out(traffic, errors);
  if (is_explained(errors, left)) return std::nullopt;
  return associate(left, regress_out(traffic, shifted(lost, lag)), 0);
}

// A sound link loses nothing, and corrects what this one does at its best.
Cost fitted_cost(const Timeline& timeline, const Association& fit, Track errors, bool of_losses) {
  constexpr double kQuietShare = 0.1;
  std::erase_if(errors, [](double value) { return std::isnan(value); });
  const double excess = mean_of(errors) - (of_losses ? 0 : quantile_of(errors, kQuietShare));
  const double per_slope = excess / (1 - mean_of(timeline.lost_share()));
  return with_interval(timeline, fit.slope * per_slope, fit.slope_error * std::abs(per_slope));
}

// Fills in the effect and the cost, unless either track is flat.
bool test_rate(const Settings& settings, const Timeline& timeline, const Track& errors,
               const Track& traffic, RateTest& test) {
  constexpr double kFollowsTraffic = 0.1;
  const int reach = timeline.bins_in(settings.steps.lag);
  StepEffect& effect = test.effect;
  effect.rose_at_shift = timeline.rises_at_shift(errors, settings.steps.lag);
  // A GPU that slowed on the way must not hide a link's spells.
  const auto levelled = [&](const Track& track) {
    return timeline.beyond_load(effect.rose_at_shift ? track : timeline.level_across_shift(track));
  };
  const Track varying = levelled(errors), lost = levelled(timeline.lost_share());
  const Track beyond_load = timeline.beyond_load(errors);
  test.variation = variation_of(beyond_load);
  if (!test.of_losses && is_explained(errors, beyond_load)) return false;
  const auto found = associate(varying, lost, reach);
  if (!found) return false;
  Association fit = *found;
  test.lag = fit.lag;
  effect.lag_seconds = std::round(fit.lag * timeline.width() + timeline.offset());
  effect.p_value = fit.p_value;
  if (fit.correlation > 0 && correlation_of(errors, traffic) > kFollowsTraffic) {
    fit =
        associate_beyond_traffic(timeline, varying, lost, traffic, fit.lag).value_or(Association());
    effect.p_value =
        std::min(1.0, std::max(effect.p_value, fit.p_value * lags_counted(test.lag, reach)));
    effect.traffic_removed = true;
  }
  effect.correlation = fit.correlation;
  test.slope = fit.slope;
  test.cost = fitted_cost(timeline, fit, errors, test.of_losses);
  return true;
}

// A lost last frame costs a timeout, so a few of them can outweigh a steady trickle of drops. They
// are this link's only if it lost that many frames.
const Count* timeouts_caused_by(const PortDiagnosis& port) {
  const Count* losses = loss_count(*port.port);
  if (port.sending_port == nullptr || losses == nullptr || !losses->growth) return nullptr;
  const Count& timeouts = (*port.sending_port)[Counter::timeouts];
  const double lost = losses->growth->increase;
  const bool others_drop = amount_of((*port.port)[Counter::out_of_sequence]) > 2 * lost + 10;
  return amount_of(timeouts) > 0 && amount_of(timeouts) <= lost && !others_drop ? &timeouts
                                                                                : nullptr;
}

Track coarser(const Track& track) {
  constexpr std::size_t kFewestBins = 60, kMostJoined = 16;
  const std::size_t joined = std::clamp<std::size_t>(track.size() / kFewestBins, 1, kMostJoined);
  Track means;
  for (std::size_t first = 0; first + joined <= track.size(); first += joined)
    means.push_back(mean_of(std::span(track).subspan(first, joined)));
  return means;
}

}  // namespace

Cost joint_cost(const Timeline& timeline, const std::vector<const RateTest*>& tests) {
  Track explained(timeline.lost_share().size());
  double sum = 0, half = 0;
  bool levelled = true, can_fit = true;
  for (const RateTest* test : tests) {
    const Track errors = shifted(test->errors(timeline), -test->lag);
    for (std::size_t i = 0; i < errors.size(); ++i) explained[i] += test->slope * errors[i];
    sum += test->cost.slowdown;
    half += test->cost.interval.value_or(Interval()).high - test->cost.slowdown;
    levelled = levelled && !test->effect.rose_at_shift;
    can_fit = can_fit && !test->effect.traffic_removed;
  }
  const auto prepared = [&](const Track& track) {
    return coarser(timeline.beyond_load(levelled ? timeline.level_across_shift(track) : track));
  };
  const auto fit =
      can_fit ? associate(prepared(explained), prepared(timeline.lost_share()), 0) : std::nullopt;
  if (fit && fit->slope > 0)
    return with_interval(timeline, fit->slope * sum, fit->slope_error * sum);
  return {sum, Interval{std::max(0.0, sum - half), sum + half}};
}

bool test_port(const Settings& settings, const Timeline& timeline, PortDiagnosis& port,
               std::vector<RateTest>& tests) {
  const Count* load = traffic_count(*port.port);
  const Track traffic = load != nullptr ? timeline.rate(*load) : Track();
  bool beside = false;
  const auto run = [&](const Count* count, const char* signal, bool of_losses) {
    RateTest test{&port, count, of_losses, {signal}};
    const Track errors = test.errors(timeline);
    beside = beside || known_in(errors) > 0;
    if (test_rate(settings, timeline, errors, traffic, test)) tests.push_back(test);
  };
  const Count* corrected = corrected_count(*port.port);
  const bool counted = corrected != nullptr && corrected->clock() == timeline.clock();
  run(counted ? corrected : nullptr, "corrected errors", false);
  for (const auto& [counter, signal] :
       {std::pair(Counter::crc_errors, "CRC errors"),
        std::pair(Counter::uncorrectable_codewords, "uncorrectable codewords"),
        std::pair(Counter::symbol_errors, "symbol errors"),
        std::pair(Counter::link_downs, "link-down events")}) {
    const Count& count = (*port.port)[counter];
    if (count.growth && (count.growth->increase > 0 || !beside)) run(&count, signal, true);
  }
  if (const Count* timeouts = timeouts_caused_by(port)) run(timeouts, "sender's timeouts", true);
  return beside;
}

}  // namespace ringfault::doctor
