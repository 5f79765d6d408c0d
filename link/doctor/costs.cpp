#include "ringfault/link/doctor/costs.hpp"

#include <cmath>
#include <numeric>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/plane_fit.hpp"

namespace ringfault::doctor {
namespace {

constexpr double kDeviates = 1.96;

Cost within(double slowdown, double half) {
  return {slowdown, Interval{std::max(0.0, slowdown - half), slowdown + half}};
}

double half_width_of(const Cost& cost) {
  return cost.interval ? cost.interval->high - cost.slowdown : 0;
}

// The 95% interval of a fitted cost. Counters and steps are not read at the same moments, and lost
// time is only nearly proportional to the errors, so a part of the error does not shrink with the
// noise. An error costs more under load, so that part is larger where the load varies. Both sizes
// were measured on simulated incidents.
Cost with_interval(const Timeline& timeline, double slowdown, double standard_error) {
  const double error_of_the_model = timeline.load_varies() ? 0.05 : 0.02;
  return within(slowdown, kDeviates * std::hypot(standard_error, error_of_the_model * slowdown));
}

// The slowdown for each unit of the share of lost time.
double slowdown_per_share(const Timeline& timeline) {
  return 1 / (1 - mean_of(timeline.lost_share()));
}

// A sound link loses nothing, and corrects what this one does at its best.
double sound_level_of(Track errors, bool of_losses) {
  constexpr double kQuietShare = 0.1;
  std::erase_if(errors, [](double value) { return std::isnan(value); });
  return of_losses || errors.empty() ? 0 : quantile_of(errors, kQuietShare);
}

// Each gap costs a round trip, and the ring passes that on to every rank. Null without drops.
const Count* gap_count(const readers::Port& port) {
  const Count* drops = &port[Counter::crc_errors];
  if (!rate_of(*drops)) drops = &port[Counter::uncorrectable_codewords];
  if (!(rate_of(*drops) > 0)) return nullptr;
  const Count& gaps = port[Counter::out_of_sequence];
  return rate_of(gaps) > 0 && rate_of(gaps) < rate_of(*drops) ? &gaps : drops;
}

// Counters that are read a step late make a slope too low, and less so in longer bins.
Track coarser(const Track& track) {
  constexpr std::size_t kFewestBins = 24, kMostJoined = 4;
  const std::size_t joined = std::clamp<std::size_t>(track.size() / kFewestBins, 1, kMostJoined);
  Track means;
  for (std::size_t first = 0; first + joined <= track.size(); first += joined)
    means.push_back(mean_of(std::span(track).subspan(first, joined)));
  return means;
}

// The errors of several ports as the regressors of one fit. Fitted alone, each port would have the
// others as noise.
class JointFit {
 public:
  JointFit(const Timeline& timeline, const std::vector<RateTest>& tests)
      : timeline_(timeline), levelled_(std::ranges::none_of(tests, [](const auto& test) {
          return test.effect.rose_at_shift;
        })) {
    for (const RateTest& test : tests) {
      Track errors = shifted(test.errors(timeline), -test.lag);
      const double sound = sound_level_of(errors, test.of_losses);
      for (double& value : errors) value -= sound;
      regressors_.push_back({prepared(errors), mean_of(errors)});
      excesses_.push_back(coarser(errors));
    }
  }

  std::optional<PlaneFit> of(const Track& track) const {
    return fit_plane(regressors_, prepared(track));
  }

  // Stalls on two links of one collective overlap. So a further stall costs less than the mean
  // stall does, and a plane falls short of the cost. The products of each two ports' lost time
  // allow for that.
  std::optional<PlaneFit> with_overlap(const Track& track, const PlaneFit& plane) const {
    Track products(excesses_.front().size()), earlier(products.size());
    for (std::size_t port = 0; port < excesses_.size(); ++port) {
      if (!(plane.each[port].value > 0 && regressors_[port].excess > 0)) continue;
      for (std::size_t i = 0; i < products.size(); ++i) {
        const double lost = plane.each[port].value / regressors_[port].excess * excesses_[port][i];
        products[i] += lost * earlier[i];
        earlier[i] += lost;
      }
    }
    std::vector<Regressor> all = regressors_;
    all.push_back({products, mean_of(products)});
    return fit_plane(all, prepared(track));
  }

  // The fit cannot tell apart ports whose errors rise and fall together. This gives the port and
  // all ports like it.
  std::vector<std::size_t> alike(std::size_t port) const {
    // Where the steps slowed for good, the smoothest counter would take all that the ports share.
    const double least_correlation = levelled_ ? 0.9 : 0.5;
    std::vector<std::size_t> ports;
    for (std::size_t other = 0; other < regressors_.size(); ++other) {
      if (other == port ||
          correlation_of(regressors_[port].track, regressors_[other].track) > least_correlation)
        ports.push_back(other);
    }
    return ports;
  }

 private:
  Track prepared(const Track& track) const {
    return coarser(timeline_.beyond_load(levelled_ ? timeline_.level_across_shift(track) : track));
  }

  const Timeline& timeline_;
  bool levelled_;
  std::vector<Regressor> regressors_;
  std::vector<Track> excesses_;
};

// A fit on timeouts misses the drops that go on steadily between them, so those are modelled. The
// many short stalls of several links overlap nearly wholly, so the worst link's drops count.
double steady_drop_share(const Settings& settings, const Timeline& timeline,
                         const std::vector<RateTest>& tests, const JointFit& joint) {
  Track gaps(timeline.lost_share().size());
  for (const RateTest& test : tests) {
    const Count* count = test.of_timeouts() ? gap_count(*test.port->port) : nullptr;
    const Track own = count != nullptr ? shifted(timeline.rate(*count), -test.lag) : Track();
    for (std::size_t i = 0; i < own.size(); ++i) gaps[i] = own[i] < gaps[i] ? gaps[i] : own[i];
  }
  const auto fit = joint.of(gaps);
  if (!fit) return 0;
  const double steady = std::clamp(mean_of(gaps) - fit->all.value, 0.0, mean_of(gaps));
  return std::min(0.9, steady * settings.steps.drop_cost.count());
}

// The cost of a drop is an assumption. It may be half too low, and a NIC that resends only the lost
// packet pays a small part of it.
Cost with_modelled(const Cost& fitted, double modelled) {
  const double sum = fitted.slowdown + modelled;
  const double below = fitted.interval ? fitted.slowdown - fitted.interval->low : 0;
  return {sum, Interval{std::max(0.0, sum - std::hypot(below, modelled)),
                        sum + std::hypot(half_width_of(fitted), modelled / 2)}};
}

// `share` is of the time.
Cost with_steady_drops(const Cost& cost, double share) {
  return with_modelled(cost, (1 + cost.slowdown) * share / (1 - share));
}

// One port's part of what several alike ports cost. It follows their drops, if all count those.
double part_of(std::size_t port, const std::vector<std::size_t>& alike,
               const std::vector<RateTest>& tests) {
  double own = 0, all = 0;
  for (const std::size_t other : alike) {
    const Count* gaps = gap_count(*tests[other].port->port);
    if (gaps == nullptr) return 1 / static_cast<double>(alike.size());
    all += rate_of(*gaps).value_or(0);
    if (other == port) own = rate_of(*gaps).value_or(0);
  }
  return own / all;
}

// Of ports that the fit cannot tell apart, each may have caused all of their cost.
void share_out(const Cost& total, const PlaneFit& plane, const JointFit& joint,
               const std::vector<RateTest>& tests) {
  std::vector<double> rises, parts;
  for (std::size_t i = 0; i < tests.size(); ++i) {
    const std::vector<std::size_t> alike = joint.alike(i);
    double together = 0;
    for (const std::size_t port : alike) together += plane.each[port].value;
    parts.push_back(part_of(i, alike, tests));
    rises.push_back(std::max(0.0, together) * parts.back());
  }
  const double sum = std::accumulate(rises.begin(), rises.end(), 0.0);
  for (std::size_t i = 0; i < tests.size(); ++i) {
    const double share = sum > 0 ? rises[i] / sum : parts[i];
    const double most = std::min(1.0, share / parts[i]) * (total.slowdown + half_width_of(total));
    tests[i].port->cost =
        parts[i] < 1 ? Cost{share * total.slowdown, Interval{0, most}}
                     : within(share * total.slowdown,
                              std::hypot(share * half_width_of(total),
                                         kDeviates * total.slowdown * plane.each[i].error / sum));
  }
}

// Gives each port its share of the total. Nothing if the ports together do not explain the steps.
std::optional<Cost> fit_together(const Settings& settings, const Timeline& timeline,
                                 const std::vector<RateTest>& tests) {
  constexpr double kLeastDeviates = 4;
  if (std::ranges::any_of(tests, [](const auto& test) { return test.effect.traffic_removed; }))
    return std::nullopt;
  const JointFit joint(timeline, tests);
  const auto plane = joint.of(timeline.lost_share());
  if (!plane || !(plane->all.value > kLeastDeviates * plane->all.error)) return std::nullopt;
  // An overlap can only add to the cost.
  const Rise bent = joint.with_overlap(timeline.lost_share(), *plane).value_or(*plane).all;
  const double overlap = std::max(0.0, bent.value - plane->all.value);
  const double scale = slowdown_per_share(timeline);
  Cost total = with_steady_drops(with_interval(timeline, scale * (plane->all.value + overlap),
                                               scale * std::hypot(bent.error, overlap / kDeviates)),
                                 steady_drop_share(settings, timeline, tests, joint));
  // The products know only pairs of links. In simulated jobs whose steps were hardly ever free of
  // stalls the cost was higher still, so the interval reaches further up, the more so the larger
  // the overlap is.
  if (total.interval)
    total.interval->high += scale * overlap * (1 + 2 * overlap / plane->all.value);
  share_out(total, *plane, joint, tests);
  return total;
}

// Among many bad links, no single link's timeouts may stand out, though together they do.
std::vector<RateTest> with_other_timeouts(std::vector<RateTest> tests, Diagnosis& diagnosis) {
  constexpr double kFewestTimeouts = 12;
  for (PortDiagnosis& port : diagnosis.ports) {
    if (!port.cost || std::ranges::count(tests, &port, &RateTest::port) > 0) continue;
    const Count* timeouts = timeouts_caused_by(port);
    if (timeouts != nullptr && timeouts->growth && amount_of(*timeouts) >= kFewestTimeouts)
      tests.push_back({&port, timeouts, true});
  }
  return tests;
}

}  // namespace

Cost fitted_cost(const Timeline& timeline, double slope, double slope_error, const Track& errors,
                 bool of_losses) {
  const double per_slope =
      (mean_of(errors) - sound_level_of(errors, of_losses)) * slowdown_per_share(timeline);
  return with_interval(timeline, slope * per_slope, slope_error * std::abs(per_slope));
}

std::optional<Cost> modelled_cost(const Settings& settings, const readers::Port& port) {
  const Count* gaps = gap_count(port);
  if (gaps == nullptr) return std::nullopt;
  const double share = std::min(0.9, rate_of(*gaps).value_or(0) * settings.steps.drop_cost.count());
  return Cost{share / (1 - share)};
}

void add_up_costs(const Settings& settings, const Timeline* timeline, std::vector<RateTest> fitted,
                  Diagnosis& diagnosis) {
  std::erase_if(fitted, [](const RateTest& test) { return !test.port->cost; });
  std::optional<Cost> total;
  if (timeline != nullptr) {
    const std::vector<RateTest> all = with_other_timeouts(fitted, diagnosis);
    if (all.size() > fitted.size() && all.size() > 1)
      total = fit_together(settings, *timeline, all);
    if (total) fitted = all;
    if (!total && fitted.size() > 1) total = fit_together(settings, *timeline, fitted);
    if (fitted.size() == 1 && fitted[0].of_timeouts()) {
      fitted[0].port->cost = with_steady_drops(
          fitted[0].port->cost.value_or(Cost()),
          steady_drop_share(settings, *timeline, fitted, JointFit(*timeline, fitted)));
    }
  }
  int ports = 0;
  double sum = 0, half = 0, worst_modelled = 0;
  for (const PortDiagnosis& port : diagnosis.ports) {
    if (!port.cost) continue;
    ++ports;
    if (std::ranges::count(fitted, &port, &RateTest::port) == 0) {
      // The short stalls of several links overlap, as in steady_drop_share.
      worst_modelled = std::max(worst_modelled, port.cost->slowdown);
    } else {
      sum += port.cost->slowdown;
      half += half_width_of(*port.cost);
    }
  }
  if (ports < 2) return;
  diagnosis.total_cost = fitted.empty()
                             ? Cost{worst_modelled}
                             : with_modelled(total.value_or(within(sum, half)), worst_modelled);
}

}  // namespace ringfault::doctor
