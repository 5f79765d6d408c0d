#include "ringfault/sim/workload.hpp"

#include <boost/math/special_functions/erf.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ringfault/core/text.hpp"

namespace ringfault::sim {
namespace {

constexpr std::int64_t kLargestGradient = std::int64_t{1} << 46, kMostBuckets = 100'000;

// The largest of `count` normal deviates has the distribution Phi^count, so one draw gives it.
double largest_deviate(int count, double uniform) {
  const double above = -std::expm1(std::log(uniform) / count);
  return std::numbers::sqrt2 * boost::math::erfc_inv(2 * above);
}

}  // namespace

Workload::Workload(const Table& root, int ranks, std::uint64_t seed)
    : random_(seed, Purpose::jitter), busy_(root.table("sim"), seed) {
  const Table sim = root.table("sim");
  const std::int64_t gradient = sim.size("gradient_size", "1GiB", {4, kLargestGradient});
  gradient_bytes_ = static_cast<double>(gradient);
  compute_time_ = sim.duration_or_zero("compute_time", "0s");
  jitter_ = sim.number("jitter", 0, {0, 0.25});
  const std::int64_t bucket =
      sim.has("bucket_size") ? sim.size("bucket_size", "25MiB", {4, kLargestGradient}) : gradient;
  if (gradient / bucket >= kMostBuckets) {
    sim.fail("bucket_size",
             fmt::format("gives more than the limit of {} buckets", with_commas(kMostBuckets)));
  }
  const double backward = sim.number("backward_share", 2.0 / 3, {0, 1});
  for (std::int64_t left = gradient; left > 0; left -= bucket) {
    const std::int64_t size = std::min(bucket, left);
    buckets_.push_back({static_cast<double>(size),
                        1 - backward * static_cast<double>(left - size) / gradient_bytes_});
  }

  for (const Table& gpu : root.tables("slow_gpus")) {
    const std::int64_t rank = gpu.integer("rank", 0, {0, ranks - 1});
    const double factor = gpu.number("factor", 1.05, {1, 1000});
    if (!slow_ranks_.try_emplace(rank, factor, gpu.integer("from_step", 1, {1})).second) {
      gpu.fail("rank", fmt::format("rank {} is named twice", rank));
    }
  }
  if (compute_time_ == Duration(0) && (jitter_ > 0 || !slow_ranks_.empty())) {
    sim.fail("compute_time", "must be above 0 for jitter or a slow GPU to have any effect");
  }
  std::map<std::pair<double, Step>, int> counts{
      {{1, 1}, ranks - static_cast<int>(slow_ranks_.size())}};
  for (const auto& [rank, slowing] : slow_ranks_) ++counts[slowing];
  for (const auto& [slowing, count] : counts) {
    if (count > 0) groups_.push_back({slowing.first, slowing.second, count});
  }
}

bool Workload::varies() const {
  return has_jitter() || busy_.ever() ||
         std::ranges::any_of(groups_, [](const Group& group) { return group.from_step > 1; });
}

Duration Workload::slowest_usual_time() const {
  return compute_time_ * groups_.back().factor;
}

Duration Workload::slowest_time(Step step) const {
  RandomSequence random(random_, step, 0);
  double slowest = 0;
  for (const auto& [factor, from_step, count] : groups_) {
    const double spread = has_jitter() ? jitter_ * largest_deviate(count, random.uniform()) : 0;
    slowest = std::max(slowest, (step >= from_step ? factor : 1) * (1 + spread));
  }
  return compute_time_ * slowest;
}

// Its jitter is drawn apart from the slowest rank's, and has the same distribution.
Duration Workload::mean_time(Rank rank, Step step, Step steps) const {
  const auto count = static_cast<double>(steps);
  double factor = 1;
  if (const auto slow = slow_ranks_.find(rank); slow != slow_ranks_.end()) {
    const auto [slowing, from_step] = slow->second;
    factor += (slowing - 1) *
              static_cast<double>(std::clamp<Step>(step - from_step + 1, 0, steps)) / count;
  }
  return compute_time_ * factor *
         (1 + jitter_ * random_.normal({step, rank, 1LL << 40}) / std::sqrt(count));
}

}  // namespace ringfault::sim
