#include "ringfault/link/doctor/port_test.hpp"

#include <cmath>

#include "ringfault/link/doctor/association.hpp"
#include "ringfault/link/doctor/costs.hpp"
#include "ringfault/link/doctor/link_timeouts.hpp"
#include "ringfault/link/doctor/measures.hpp"

namespace ringfault::doctor {
namespace {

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
  test.cost = fitted_cost(timeline, fit.slope, fit.slope_error, errors, test.of_losses);
  return true;
}

}  // namespace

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
