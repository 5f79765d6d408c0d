#include "ringfault/link/doctor/timeline.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/scheduled_steps.hpp"

namespace ringfault::doctor {
namespace {

using readers::Clock;

constexpr double kFewestBins = 12, kMostBins = 20'000;

struct Coverage {
  double first = std::numeric_limits<double>::infinity(), last = -first;
  // Typical lengths of the intervals.
  std::vector<double> lengths;
  // When the ports were read. It is empty unless all were read together.
  std::vector<double> times;
};

Coverage coverage_of(const readers::Evidence& evidence, Clock clock) {
  Coverage coverage;
  for (const readers::Port& port : evidence.ports) {
    const readers::Series* longest = &port.pre_fec_ber;
    for (const Count& count : port.counts) {
      if (count.clock() == clock &&
          (longest->clock() != clock || count.readings.size() > longest->size()))
        longest = &count.readings;
    }
    if (longest->clock() != clock || longest->size() < 3) continue;
    const std::vector<readers::Reading> readings = longest->readings();
    std::vector<double> lengths;
    for (std::size_t i = 1; i < readings.size(); ++i)
      lengths.push_back(readings[i].time - readings[i - 1].time);
    if (lengths.empty()) continue;
    std::vector<double> times;
    times.reserve(readings.size());
    for (const readers::Reading& reading : readings) times.push_back(reading.time);
    coverage.times = coverage.lengths.empty() || times == coverage.times ? std::move(times)
                                                                         : std::vector<double>();
    coverage.first = std::min(coverage.first, readings.front().time);
    coverage.last = std::max(coverage.last, readings.back().time);
    coverage.lengths.push_back(quantile_of(std::move(lengths), 0.5));
  }
  return coverage;
}

// Each record of steps as an increment: of their number, and of the time that they should take.
struct Progress {
  std::vector<readers::Increment> steps, due;
};

Progress progress_of(const std::vector<RunSummary>& runs, Clock clock) {
  Progress progress;
  for (const RunSummary& run : runs) {
    if (run.run->clock != clock || run.role == RunRole::one_node || !run.median) continue;
    const auto scheduled = ScheduledSteps::of(*run.run);
    for (const readers::StepRecord& record : run.run->steps) {
      if (!record.end_time || !record.seconds || !(*record.seconds > 0)) continue;
      const auto steps = static_cast<double>(record.steps);
      const double begin = *record.end_time - steps * *record.seconds;
      if (!(begin < *record.end_time) || !std::isfinite(begin)) continue;
      progress.steps.push_back({begin, *record.end_time, steps});
      const double extra = scheduled && scheduled->has(record) ? scheduled->extra_seconds : 0;
      progress.due.push_back({begin, *record.end_time, steps * (*run.median + extra)});
    }
  }
  return progress;
}

// The increments as a counter would show them that is read at these times. Spreading those over
// bins then blurs the steps exactly as it blurs the counters.
std::vector<readers::Increment> as_read_at(const std::vector<double>& times,
                                           const std::vector<readers::Increment>& increments) {
  if (times.empty()) return increments;
  std::vector<double> sums(times.size()), covered(times.size());
  for (const auto& [begin, end, increase] : increments) {
    auto next = std::ranges::upper_bound(times.begin() + 1, times.end(), begin);
    for (; next != times.end() && next[-1] < end; ++next) {
      const double shared = std::min(end, *next) - std::max(begin, next[-1]);
      sums[next - times.begin()] += increase * shared / (end - begin);
      covered[next - times.begin()] += shared;
    }
  }
  std::vector<readers::Increment> read;
  for (std::size_t i = 1; i < times.size(); ++i) {
    const double length = times[i] - times[i - 1];
    if (length > 0 && covered[i] >= length / 2)
      read.push_back({times[i - 1], times[i], sums[i] / covered[i] * length});
  }
  return read;
}

// Those of a few ports stand for the job's traffic.
std::vector<const Count*> some_traffic_counts(const readers::Evidence& evidence) {
  constexpr std::size_t kEnough = 32;
  std::vector<const Count*> counts;
  for (std::size_t i = 0; i < evidence.ports.size(); i += 1 + evidence.ports.size() / kEnough) {
    if (const Count* count = traffic_count(evidence.ports[i])) counts.push_back(count);
  }
  return counts;
}

// From each bin to the next, of the logarithm.
Track sizes_of_changes(const Track& track) {
  Track sizes(track.size(), kUnknown);
  for (std::size_t i = 1; i < track.size(); ++i) {
    if (track[i] > 0 && track[i - 1] > 0) sizes[i] = std::abs(std::log(track[i] / track[i - 1]));
  }
  return sizes;
}

// The bytes a step, if steps are slower when that is higher. Where the traffic is steady, the bytes
// a step only repeat the step time, so the traffic must rise too, or they must vary far more.
Track load_of(const Track& traffic, const Track& step_seconds, const Track& lost_share) {
  constexpr double kFollows = 0.2, kFarMore = 1.5;
  Track load = traffic;
  for (std::size_t i = 0; i < load.size(); ++i) load[i] *= step_seconds[i];
  const auto variation = [&](const Track& track) {
    const Track deviations = centred(track, load);
    return std::sqrt(dot(deviations, deviations)) / mean_of(track);
  };
  const bool explains = correlation_of(traffic, lost_share) > kFollows ||
                        (correlation_of(load, lost_share) > kFollows &&
                         variation(load) > kFarMore * variation(step_seconds));
  return explains ? load : Track();
}

// The means of up to five equal stretches, without those that are unknown.
std::vector<double> stretch_means(std::span<const double> bins) {
  const std::size_t stretches = std::min<std::size_t>(5, bins.size());
  std::vector<double> means;
  for (std::size_t i = 0; i < stretches; ++i) {
    const std::size_t first = bins.size() * i / stretches, end = bins.size() * (i + 1) / stretches;
    const double mean = mean_of(bins.subspan(first, end - first));
    if (!std::isnan(mean)) means.push_back(mean);
  }
  return means;
}

}  // namespace

std::optional<Timeline> Timeline::of(const readers::Evidence& evidence,
                                     const std::vector<RunSummary>& runs, Duration most_offset) {
  for (const Clock clock : {Clock::utc, Clock::relative}) {
    Progress progress = progress_of(runs, clock);
    if (progress.steps.empty()) continue;
    const Coverage counters = coverage_of(evidence, clock);
    if (counters.lengths.empty()) continue;
    Coverage steps;
    for (const readers::Increment& record : progress.steps) {
      steps.first = std::min(steps.first, record.begin);
      steps.last = std::max(steps.last, record.end);
      steps.lengths.push_back(record.end - record.begin);
    }
    Timeline timeline;
    timeline.clock_ = clock;
    timeline.start_ = std::max(steps.first, counters.first);
    const double span = std::min(steps.last, counters.last) - timeline.start_;
    timeline.width_ = std::max(
        {quantile_of(counters.lengths, 0.5), quantile_of(steps.lengths, 0.5), span / kMostBins});
    if (!(span >= kFewestBins * timeline.width_) || !std::isfinite(span)) continue;
    timeline.bins_ = static_cast<std::size_t>(std::lround(span / timeline.width_));
    const Track traffic = timeline.mean_rate(some_traffic_counts(evidence));
    timeline.offset_ = timeline.offset_of(progress.steps, traffic, most_offset);
    for (auto* increments : {&progress.steps, &progress.due}) {
      for (readers::Increment& one : *increments)
        one = {one.begin - timeline.offset_, one.end - timeline.offset_, one.increase};
      *increments = as_read_at(counters.times, *increments);
    }
    timeline.step_seconds_ = timeline.spread(progress.steps);
    for (double& value : timeline.step_seconds_) value = 1 / value;
    timeline.lost_share_ = timeline.spread(progress.due);
    for (double& value : timeline.lost_share_) value = 1 - value;
    timeline.load_ = load_of(traffic, timeline.step_seconds_, timeline.lost_share_);
    timeline.find_shift(runs);
    return timeline;
  }
  return std::nullopt;
}

// When the pace of the steps changes, so does the traffic: down in a pause, or up in a busy spell.
// The offset is that at which the sizes of their changes agree best, or 0 if none is clearly
// better.
double Timeline::offset_of(const std::vector<readers::Increment>& steps, const Track& traffic,
                           Duration most) const {
  constexpr int kParts = 8, kMostBinsOff = 64;
  constexpr double kLeastDeviates = 6, kLeastGain = 0.05;
  const int reach = kParts * std::min({bins_in(most), static_cast<int>(bins_ / 6), kMostBinsOff});
  if (reach == 0 || known_in(traffic) < 2 * kFewestBins) return 0;
  Timeline fine;
  std::tie(fine.start_, fine.width_, fine.bins_) =
      std::tuple(start_, width_ / kParts, bins_ * kParts);
  const Track rates = fine.spread(steps);
  const Track in_traffic = sizes_of_changes(traffic);
  Track agreements;
  for (int offset = -reach; offset <= reach; ++offset) {
    Track pace(bins_, kUnknown);
    for (std::size_t bin = reach / kParts; bin + reach / kParts < bins_; ++bin) {
      const auto parts = std::span(rates).subspan(bin * kParts + offset, kParts);
      pace[bin] = std::reduce(parts.begin(), parts.end());
    }
    agreements.push_back(correlation_of(in_traffic, sizes_of_changes(pace)));
  }
  const auto best = std::ranges::max_element(agreements);
  if (*best * std::sqrt(known_in(in_traffic)) < kLeastDeviates ||
      *best < agreements[reach] + kLeastGain)
    return 0;
  return static_cast<double>(best - agreements.begin() - reach) * fine.width_;
}

Track Timeline::beyond_load(const Track& track) const {
  return load_.empty() || track.empty() ? track : regress_out(load_, track);
}

void Timeline::find_shift(const std::vector<RunSummary>& runs) {
  constexpr double kFewestOnASide = 4;
  for (const RunSummary& run : runs) {
    if (run.role != RunRole::main || !run.shift) continue;
    const double bin = (run.shift->time.value_or(kUnknown) - offset_ - start_) / width_;
    if (run.run->clock == clock_ && bin >= kFewestOnASide &&
        bin + kFewestOnASide <= static_cast<double>(bins_))
      shift_bin_ = static_cast<std::size_t>(bin);
    return;
  }
}

Track Timeline::level_across_shift(const Track& track) const {
  if (!shift_bin_ || track.empty()) return track;
  Track later(bins_);
  std::ranges::fill(std::span(later).subspan(*shift_bin_), 1);
  return regress_out(later, track);
}

double Timeline::growth_at_shift(const Track& track) const {
  if (!shift_bin_ || track.empty()) return kUnknown;
  const std::span bins(track);
  return mean_of(bins.subspan(*shift_bin_)) / mean_of(bins.first(*shift_bin_));
}

bool Timeline::rises_at_shift(const Track& track, Duration lag) const {
  constexpr double kLeastRise = 1.5;
  if (!shift_bin_ || track.empty()) return false;
  const auto outside_lag = [&](std::size_t bins) {
    return bins - std::min<std::size_t>(bins_in(lag) + 1, bins / 2);
  };
  const auto before = stretch_means(std::span(track).first(outside_lag(*shift_bin_)));
  const auto after = stretch_means(std::span(track).last(outside_lag(bins_ - *shift_bin_)));
  return !before.empty() && !after.empty() &&
         std::ranges::min(after) > kLeastRise * std::ranges::max(before);
}

Track Timeline::rate(const readers::Count& count) const {
  return count.clock() == clock_ ? spread(count.increments()) : Track();
}

Track Timeline::per_step(Track rate) const {
  for (std::size_t i = 0; i < rate.size(); ++i) rate[i] *= step_seconds_[i];
  return rate;
}

Track Timeline::mean_rate(std::span<const Count* const> counts) const {
  Track sums(bins_), known(sums.size());
  for (const Count* count : counts) {
    const Track own = rate(*count);
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (std::isnan(own[i])) continue;
      sums[i] += own[i];
      ++known[i];
    }
  }
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] /= known[i];
  return sums;
}

Track Timeline::level(const readers::Series& gauge) const {
  return gauge.clock() == clock_ ? spread(held_levels(gauge)) : Track();
}

// A bin that is less than half covered stays unknown.
Track Timeline::spread(const std::vector<readers::Increment>& increments) const {
  Track sums(bins_), covered(bins_);
  const auto bins = static_cast<double>(bins_);
  for (const auto& [begin, end, increase] : increments) {
    const double from = std::max(0.0, (begin - start_) / width_);
    const double to = std::min(bins, (end - start_) / width_);
    if (!(from < to)) continue;
    const double per_second = increase / (end - begin);
    for (auto bin = static_cast<std::size_t>(from); static_cast<double>(bin) < to; ++bin) {
      const auto edge = static_cast<double>(bin);
      const double share = std::min(to, edge + 1) - std::max(from, edge);
      sums[bin] += share * per_second;
      covered[bin] += share;
    }
  }
  for (std::size_t bin = 0; bin < bins_; ++bin)
    sums[bin] = covered[bin] >= 0.5 ? sums[bin] / covered[bin] : kUnknown;
  return sums;
}

}  // namespace ringfault::doctor
