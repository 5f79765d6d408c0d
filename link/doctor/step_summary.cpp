#include <cmath>
#include <numeric>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/rules.hpp"

namespace ringfault::doctor {
namespace {

// Whether nearly every stretch of them is on that side of `level`.
bool stays(std::span<const double> seconds, double level, bool above) {
  const std::size_t stretches = std::min<std::size_t>(10, seconds.size());
  std::size_t strays = 0;
  for (std::size_t i = 0; i < stretches; ++i) {
    const std::size_t first = seconds.size() * i / stretches,
                      end = seconds.size() * (i + 1) / stretches;
    strays += (median_of(seconds.subspan(first, end - first)) > level) != above ? 1 : 0;
  }
  return strays <= stretches / 10;
}

// The split that parts the steps best into faster and then slower ones, if they stay so.
std::optional<std::size_t> lasting_rise(const std::vector<double>& seconds, double least) {
  constexpr double kLeastDeviates = 5;
  if (seconds.size() < 4) return std::nullopt;
  // A checkpoint's step must not decide it.
  std::vector<double> capped = seconds;
  const double cap = quantile_of(seconds, 0.98);
  for (double& value : capped) value = std::min(value, cap);
  const auto count = static_cast<double>(capped.size());
  const double mean = std::accumulate(capped.begin(), capped.end(), 0.0) / count;
  double deficit = 0, explained = 0, scatter = 0;
  std::size_t split = 0;
  for (std::size_t i = 0; i < capped.size(); ++i) {
    const auto before = static_cast<double>(i);
    const double parted = i >= 2 && i + 2 <= capped.size() && deficit > 0
                              ? deficit * deficit * count / (before * (count - before))
                              : 0;
    if (parted > explained) std::tie(explained, split) = std::pair(parted, i);
    deficit += mean - capped[i];
    scatter += (capped[i] - mean) * (capped[i] - mean);
  }
  if (split == 0 ||
      explained < kLeastDeviates * kLeastDeviates * (scatter - explained) / (count - 2))
    return std::nullopt;
  const auto before = std::span(seconds).first(split), after = std::span(seconds).subspan(split);
  const double low = median_of(before), high = median_of(after), middle = (low + high) / 2;
  if (high < low * (1 + least) || !stays(before, middle, false) || !stays(after, middle, true))
    return std::nullopt;
  return split;
}

}  // namespace

RunSummary summarize_run(const readers::Run& run, RunRole role, const Settings& settings) {
  std::vector<const readers::StepRecord*> records;
  std::vector<double> seconds;
  for (const readers::StepRecord& record : run.steps) {
    const double time = record.seconds.value_or(0);
    if (!(time > 0) || !std::isfinite(time)) continue;
    records.push_back(&record);
    seconds.push_back(time);
  }
  RunSummary summary{&run, role};
  if (seconds.empty()) return summary;
  // A first step compiles, and opens connections.
  if (seconds.size() > 1 && seconds.front() > 2 * median_of(std::span(seconds).subspan(1))) {
    records.erase(records.begin());
    seconds.erase(seconds.begin());
  }
  double total = 0;
  for (std::size_t i = 0; i < records.size(); ++i) {
    summary.timed_steps += records[i]->steps;
    total += seconds[i] * static_cast<double>(records[i]->steps);
  }
  summary.mean = total / static_cast<double>(summary.timed_steps);
  summary.median = median_of(seconds);
  summary.p99 = quantile_of(seconds, 0.99);
  if (const auto split = lasting_rise(seconds, settings.causes.least_slowdown)) {
    summary.shift = {records[*split]->step, median_of(std::span(seconds).first(*split)),
                     median_of(std::span(seconds).subspan(*split)), records[*split - 1]->end_time};
  }
  return summary;
}

}  // namespace ringfault::doctor
