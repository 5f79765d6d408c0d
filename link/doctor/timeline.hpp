#pragma once

#include <cmath>

#include "ringfault/core/units.hpp"
#include "ringfault/link/doctor/diagnosis.hpp"
#include "ringfault/link/doctor/track.hpp"

namespace ringfault::doctor {

// Equal bins of time, on the clock that the steps and the counters share.
class Timeline {
 public:
  // Nothing if they share no clock, or too little time. The steps are moved by up to `most_offset`
  // if the ports' traffic shows that their clock is off.
  static std::optional<Timeline> of(const readers::Evidence& evidence,
                                    const std::vector<RunSummary>& runs, Duration most_offset);

  readers::Clock clock() const { return clock_; }
  double width() const { return width_; }
  // By how many seconds the steps' own clock is ahead.
  double offset() const { return offset_; }

  bool covers(std::optional<double> step_time) const {
    const double bin = (step_time.value_or(kUnknown) - offset_ - start_) / width_;
    return bin >= 0 && bin <= static_cast<double>(bins_);
  }
  int bins_in(Duration time) const {
    return static_cast<int>(std::min(1e4, std::ceil(time.count() / width_)));
  }

  // The mean step time.
  const Track& step_seconds() const { return step_seconds_; }
  // The share of each bin that steps of their usual length would not have needed. Unlike a
  // step time it is bounded, and it adds up over bins.
  const Track& lost_share() const { return lost_share_; }

  // A second. Empty on another clock.
  Track rate(const readers::Count& count) const;
  // Turns a rate a second into an amount in each step.
  Track per_step(Track rate) const;
  // The mean of those that are known in each bin.
  Track mean_rate(std::span<const readers::Count* const> counts) const;
  Track level(const readers::Series& gauge) const;

  // Whether steps are slower when the ports carry more.
  bool load_varies() const { return !load_.empty(); }
  // Less what the job's bytes a step explain, if the load varies.
  Track beyond_load(const Track& track) const;

  bool spans_shift() const { return shift_bin_.has_value(); }
  // Less its mean on each side of the shift, if there is one.
  Track level_across_shift(const Track& track) const;
  // Its mean after the shift over its mean before. It is unknown without a shift.
  double growth_at_shift(const Track& track) const;
  // Whether it was low before the steps slowed for good, and high ever after. One change in each
  // of two tracks is too little for a test of correlation.
  bool rises_at_shift(const Track& track, Duration lag) const;

 private:
  double offset_of(const std::vector<readers::Increment>& steps, const Track& traffic,
                   Duration most) const;
  void find_shift(const std::vector<RunSummary>& runs);
  Track spread(const std::vector<readers::Increment>& increments) const;

  readers::Clock clock_ = readers::Clock::none;
  double start_ = 0, width_ = 0, offset_ = 0;
  std::size_t bins_ = 0;
  std::optional<std::size_t> shift_bin_;
  Track step_seconds_, lost_share_;
  // The bytes a step. It is empty unless it explains some of the step time.
  Track load_;
};

}  // namespace ringfault::doctor
