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

// Those of a few ports stand for the job's traffic.
std::vector<const Count*> some_traffic_counts(const readers::Evidence& evidence) {
  constexpr std::size_t kEnough = 32;
  std::vector<const Count*> counts;
  for (std::size_t i = 0; i < evidence.ports.size(); i += 1 + evidence.ports.size() / kEnough) {
    if (const Count* count = traffic_count(evidence.ports[i])) counts.push_back(count);
  }
  return counts;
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
  constexpr double kFollowsLoad = 0.2;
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
    }
    timeline.step_seconds_ = timeline.spread(progress.steps);
    for (double& value : timeline.step_seconds_) value = 1 / value;
    timeline.lost_share_ = timeline.spread(progress.due);
    for (double& value : timeline.lost_share_) value = 1 - value;
    if (correlation_of(traffic, timeline.lost_share_) > kFollowsLoad) {
      timeline.load_ = traffic;
      for (std::size_t i = 0; i < traffic.size(); ++i)
        timeline.load_[i] *= timeline.step_seconds_[i];
    }
    timeline.find_shift(runs);
    return timeline;
  }
  return std::nullopt;
}

// Every step sends about the same bytes, so on the right clock the bytes a step change least from
// bin to bin. It is 0 unless another offset is clearly better.
double Timeline::offset_of(const std::vector<readers::Increment>& steps, const Track& traffic,
                           Duration most) const {
  constexpr int kParts = 8, kMostBinsOff = 64;
  constexpr double kClearly = 0.9;
  const int reach = kParts * std::min({bins_in(most), static_cast<int>(bins_ / 6), kMostBinsOff});
  if (reach == 0 || known_in(traffic) < 2 * kFewestBins) return 0;
  Timeline fine;
  std::tie(fine.start_, fine.width_, fine.bins_) =
      std::tuple(start_, width_ / kParts, bins_ * kParts);
  const Track rates = fine.spread(steps);
  // For each offset, the mean change of the logarithm of the bytes a step.
  Track changes;
  for (int offset = -reach; offset <= reach; ++offset) {
    Track own;
    double before = kUnknown;
    for (std::size_t bin = reach / kParts; bin + reach / kParts < bins_; ++bin) {
      const auto parts = std::span(rates).subspan(bin * kParts + offset, kParts);
      const double bytes = std::log(traffic[bin] / std::reduce(parts.begin(), parts.end()));
      if (std::isfinite(bytes - before)) own.push_back(std::abs(bytes - before));
      before = bytes;
    }
    if (std::ssize(own) < kFewestBins) return 0;
    changes.push_back(mean_of(own));
  }
  const auto best = std::ranges::min_element(changes);
  if (!(*best < kClearly * std::min(changes[reach], median_of(changes)))) return 0;
  return static_cast<double>(best - changes.begin() - reach) * fine.width_;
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
