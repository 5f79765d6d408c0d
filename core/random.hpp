#pragma once

#include <array>
#include <cstdint>

#include "ringfault/core/ids.hpp"

namespace ringfault {

// These numbers are part of every run's bits: append, and never renumber.
enum class Purpose : std::uint8_t {
  initial_weights = 1,
  batch = 2,
  builtin_text = 3,
  fault_identity = 4,
  fault_target = 5,
  fault_firing = 6,
  fault_bits = 7,
  sampling = 8,
  link_errors = 9,
  link_episodes = 10,
  jitter = 11,
  mapping = 12,
  port_counters = 13,
  noise = 14,
  campaign = 15,
};

struct Draw {
  Step step = 0;
  Rank rank = 0;
  std::int64_t index = 0;
};

// Counter-based random numbers (Philox4x64-10). There is no state, so no draw can shift another.
class RandomStream {
 public:
  // `owner` separates streams of one purpose, such as those of two faults.
  RandomStream(std::uint64_t seed, Purpose purpose, std::uint64_t owner = 0)
      : seed_(seed), purpose_(purpose), owner_(owner) {}

  std::array<std::uint64_t, 4> block(Draw draw) const;
  std::uint64_t bits(Draw draw) const { return block(draw)[0]; }
  // In [0, bound).
  std::int64_t below(std::int64_t bound, Draw draw) const;
  // In [0, 1).
  double uniform(Draw draw) const;
  // Mean 0 and variance 1, as a sum of twelve uniforms: integers only, so no libm enters a run.
  float normal(Draw draw) const;

 private:
  std::uint64_t seed_;
  Purpose purpose_;
  std::uint64_t owner_;
};

// The draws of one step and rank in turn, for work that cannot tell beforehand how many it needs.
// It is a uniform random bit generator.
class RandomSequence {
 public:
  using result_type = std::uint64_t;

  // Each `part`, below 2^23, has draws of its own.
  RandomSequence(RandomStream stream, Step step, Rank rank, std::int64_t part = 0)
      : stream_(stream), next_{step, rank, part << 40U} {}

  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return ~result_type{0}; }
  result_type operator()();

  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>((*this)() % bound); }
  // In (0, 1).
  double uniform() { return (static_cast<double>((*this)() >> 12U) + 0.5) * 0x1p-52; }
  // With mean 1. This one uses libm, so it must not decide a run's weights.
  double exponential();

 private:
  RandomStream stream_;
  Draw next_;
  std::array<std::uint64_t, 4> block_{};
  std::size_t left_ = 0;
};

}  // namespace ringfault
