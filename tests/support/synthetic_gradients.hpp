#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ringfault/core/number_formats.hpp"
#include "ringfault/core/random.hpp"
#include "ringfault/detect/measure/sketcher.hpp"
#include "ringfault/detect/vote/sketch_total.hpp"

// Gradients of any size, made and sketched one segment at a time. The tests and the benchmark of
// the sketches share this.
namespace ringfault::test {

// How the ranks' gradients are related.
enum class Gradients : std::uint8_t {
  independent,
  identical,
  // One value in every element of every rank.
  constant,
  // The first half of the ranks share one gradient, and the second half almost its negative.
  opposed
};

// How each addition of the all-reduce rounds.
enum class Additions : std::uint8_t { fp32, fp32_toward_zero, bf16 };

struct Sensitivity {
  void include(Sensitivity other) {
    clean_score = std::max(clean_score, other.clean_score);
    smallest_seen = std::max(smallest_seen, other.smallest_seen);
  }

  // An alarm comes above 1.
  double clean_score = 0;
  // The error of one element that gives an alarm with either sign, in root mean squares of the
  // segment.
  double smallest_seen = 0;
};

class SyntheticGradients {
 public:
  // Every gradient is a window into one pool of normally distributed numbers.
  explicit SyntheticGradients(std::int64_t elements)
      : shape_(elements),
        length_(shape_.segment_length()),
        memory_(open_backend(BackendKind::cpu)->open({})),
        sketcher_(memory_, one_segment_of(shape_)),
        pool_(length_ + kWindows),
        on_device_(memory_.allocate(DType::f32, std::ssize(pool_))),
        noise_(memory_.allocate(DType::f32, std::ssize(pool_))),
        result_(memory_.allocate(DType::f32, length_)),
        scratch_(memory_.allocate(DType::f32, length_)) {
    const RandomStream random(1, Purpose::sampling);
    for (std::int64_t i = 0; i < std::ssize(pool_); ++i) pool_[i] = random.normal({.index = i});
    upload(on_device_, pool_);
  }

  const SketchShape& shape() const { return shape_; }

  // Sums one segment over the ranks in order, as a ring does, and scores the mean as `reduce` does.
  Sensitivity reduce(std::int64_t segment, int ranks, Gradients gradients, Additions additions,
                     bool with_fault) {
    SketchTotal total{{0, 0}}, own;
    std::vector<float> sum(length_);
    device().run(op::Zero{result_});
    const bool is_plain = additions == Additions::fp32 && gradients <= Gradients::identical;
    for (Rank rank = 0; rank < ranks; ++rank) {
      const std::int64_t window =
          window_of(segment * ranks + (gradients == Gradients::independent ? rank : 0));
      Tensor gradient = on_device_.slice(window, length_);
      if (is_plain) {
        device().run(op::Accumulate{result_, gradient,
                                    rank + 1 < ranks ? 1 : 1 / static_cast<float>(ranks)});
      } else {
        const float factor = gradients == Gradients::opposed && 2 * rank >= ranks ? -0.999F : 1;
        add_on_host(sum, window, gradients == Gradients::constant, factor, additions);
        gradient = scratch_;
      }
      own.start_with(sketch_of(gradient, segment));
      total.add(own);
    }
    if (!is_plain) {
      for (float& value : sum) value /= static_cast<float>(ranks);
      upload(result_, sum);
    }
    const ReduceRounding rounding{additions == Additions::bf16 ? 0x1p-8 : kRoundoff};
    const auto score = [&] {
      return total.error_of(sketch_of(result_, segment), ranks, shape_, rounding);
    };
    return {score(), with_fault ? smallest_seen(score) : 0};
  }

  // Sketches two computations of a whole gradient, whose elements differ by normally distributed
  // errors of `noise` root mean squares, and scores them as `replay` does, in tolerances. The fault
  // is tried in `struck` segments.
  Sensitivity replay(double noise, double tolerance, std::int64_t struck) {
    std::vector<float> errors(pool_.rbegin(), pool_.rend());
    for (std::size_t i = 0; i < errors.size(); ++i)
      errors[i] = pool_[i] + errors[i] * static_cast<float>(noise);
    upload(noise_, errors);
    Sketch own, repeat;
    for (std::int64_t segment = 0; segment < shape_.segments; ++segment) {
      const std::int64_t window = window_of(segment);
      own.segments.push_back(sketch_of(on_device_.slice(window, length_), segment).segments[0]);
      repeat.segments.push_back(sketch_of(noise_.slice(window, length_), segment).segments[0]);
    }
    Sensitivity found{own.distance_to(repeat) / tolerance};
    for (std::int64_t i = 0; i < struck; ++i) {
      const std::int64_t segment = i * shape_.segments / struck;
      device().copy(result_, device(), noise_.slice(window_of(segment), length_));
      Sketch faulty = repeat;
      found.include({0, smallest_seen([&] {
                       faulty.segments[segment] = sketch_of(result_, segment).segments[0];
                       return own.distance_to(faulty) / tolerance;
                     })});
    }
    return found;
  }

 private:
  static constexpr std::int64_t kWindows = 1 << 16;

  static SketchShape one_segment_of(SketchShape shape) {
    shape.segments = 1;
    return shape;
  }
  static std::int64_t window_of(std::int64_t number) { return number * 61 % kWindows; }

  Device& device() { return memory_.device(); }
  void upload(Tensor tensor, std::span<const float> values) {
    device().upload(tensor, std::as_bytes(values));
  }
  const Sketch& sketch_of(Tensor values, std::int64_t segment) {
    return sketcher_(device(), values, Sketch::Signs::random, segment * length_);
  }

  // It leaves the rank's gradient in `scratch_`.
  void add_on_host(std::vector<float>& sum, std::int64_t window, bool is_constant, float factor,
                   Additions additions) {
    gradient_.resize(length_);
    const float* values = pool_.data() + window;
    float *own = gradient_.data(), *sums = sum.data();
    for (std::int64_t i = 0; i < length_; ++i) own[i] = factor * values[is_constant ? 0 : i];
    for (std::int64_t i = 0; additions == Additions::bf16 && i < length_; ++i) {
      own[i] = widen(narrow<Bf16>(own[i]));
      sums[i] = widen(narrow<Bf16>(sums[i] + own[i]));
    }
    for (std::int64_t i = 0; additions != Additions::bf16 && i < length_; ++i) {
      const double exact = double{sums[i]} + own[i];
      sums[i] = static_cast<float>(exact);
      if (additions == Additions::fp32_toward_zero && std::abs(sums[i]) > std::abs(exact))
        sums[i] = float_of(bits_of(sums[i]) - 1);
    }
    upload(scratch_, gradient_);
  }

  // Changes one element of `result_`, and finds by bisection, to 1%, where `score` passes 1.
  double smallest_seen(FunctionRef<double()> score) {
    const Tensor element = result_.slice(length_ / 3, 1);
    const auto right = device().read<float>(element);
    const double size = sketch_of(result_, 0).segments[0].norm / std::sqrt(length_);
    const auto is_seen = [&](double error) {
      const auto wrong = static_cast<float>(right + error * size);
      upload(element, {&wrong, 1});
      return score() > 1;
    };
    double missed = 1e-9, seen = 1e9;
    if (!is_seen(seen) || !is_seen(-seen)) return HUGE_VAL;
    while (seen > 1.01 * missed) {
      const double middle = std::sqrt(seen * missed);
      (is_seen(middle) && is_seen(-middle) ? seen : missed) = middle;
    }
    return seen;
  }

  SketchShape shape_;
  std::int64_t length_;
  DeviceMemory memory_;
  Sketcher sketcher_;
  std::vector<float> pool_, gradient_;
  Tensor on_device_, noise_, result_, scratch_;
};

}  // namespace ringfault::test
