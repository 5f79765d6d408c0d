#include "ringfault/link/doctor/joint_fit.hpp"

#include <cmath>
#include <numeric>

#include "ringfault/link/doctor/costs.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/plane_fit.hpp"

namespace ringfault::doctor {
namespace {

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

}  // namespace

double steady_drop_share(const Settings& settings, const Timeline& timeline,
                         const std::vector<RateTest>& tests) {
  std::vector<PortDiagnosis*> ports;
  for (const RateTest& test : tests) {
    if (test.of_timeouts()) ports.push_back(test.port);
  }
  const Track gaps = most_gaps(timeline, ports, tests.front().lag);
  const auto fit = JointFit(timeline, tests).of(gaps);
  return fit ? steady_share_of(settings, gaps, fit->all.value) : 0;
}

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
                                 steady_drop_share(settings, timeline, tests));
  // The products know only pairs of links. In simulated jobs whose steps were hardly ever free of
  // stalls the cost was higher still, so the interval reaches further up, the more so the larger
  // the overlap is.
  if (total.interval)
    total.interval->high += scale * overlap * (1 + 2 * overlap / plane->all.value);
  share_out(total, *plane, joint, tests);
  return total;
}

}  // namespace ringfault::doctor
