#include "ringfault/detect/vote/confirmation.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ringfault/core/number_formats.hpp"

namespace ringfault {
namespace {

constexpr double kFp32Roundoff = 0x1p-24, kBf16Roundoff = 0x1p-8;
// Rounding to bf16 moves a value by 0.74 * 2^-8 / sqrt(3) of its size, as a root mean square over
// the mantissas. This is six times that.
constexpr float kSixDeviationsOfBf16 = 0.01F;
// Past this size fp32 may overflow where double does not, so nothing is proved.
constexpr double kLargestJudged = 1e30;

// A result in double, and the most by which rounding can move a device's result from it.
struct Reference {
  void add(double term, double term_error) {
    value += term;
    error += term_error;
  }

  bool refutes(float result, Rounding rounding) const {
    const double stored =
        (rounding.bf16 ? kBf16Roundoff : kFp32Roundoff) * (std::abs(value) + error);
    // The constant covers underflow.
    return std::abs(value) + error < kLargestJudged &&
           !(std::abs(result - value) <= 1.01 * (error + stored) + 1e-30);
  }

  double value = 0, error = 0;
};

// The most that a sum of this many products is off, as a share of the sum of their magnitudes.
double error_of_sum(std::int64_t terms, Rounding rounding) {
  const double chain = static_cast<double>(terms + 4) * kFp32Roundoff * (rounding.exact ? 1 : 4);
  const double factors = rounding.exact || rounding.bf16_factors ? 0 : 2.01 * kBf16Roundoff;
  return std::expm1(chain) + factors;
}

Reference dot(std::span<const float> left, std::span<const float> right, Rounding rounding) {
  Reference sum;
  for (std::size_t i = 0; i < left.size(); ++i) {
    const double term = double{left[i]} * right[i];
    sum.add(term, std::abs(term));
  }
  return {sum.value, sum.error * error_of_sum(std::ssize(left), rounding)};
}

// The results of attention in one channel, by position.
class HeadReference {
 public:
  HeadReference(const SuspectHead& head, Rounding rounding)
      : head_(head),
        rounding_(rounding),
        context_(std::ssize(head.out) / head.width),
        scale_(1 / std::sqrt(static_cast<double>(head.width))),
        between_steps_(rounding.bf16 && !rounding.exact ? kBf16Roundoff : kFp32Roundoff),
        out_(context_),
        d_qkv_(3 * context_) {
    for (std::int64_t t = 0; t < context_; ++t) add_position(t, probabilities_at(t));
  }

  bool refutes_the_device() const {
    const auto refutes = [&](const std::vector<Reference>& right, std::span<const float> results) {
      for (std::int64_t i = 0; i < std::ssize(right); ++i) {
        if (right[i].refutes(results[i * head_.width + head_.channel], rounding_)) return true;
      }
      return false;
    };
    return refutes(out_, head_.out) || refutes(d_qkv_, head_.d_qkv);
  }

 private:
  std::span<const float> row(std::span<const float> matrix, std::int64_t index) const {
    return matrix.subspan(index * head_.width, head_.width);
  }

  std::vector<Reference> probabilities_at(std::int64_t t) const {
    std::vector<Reference> row_of_p(t + 1);
    double largest = -HUGE_VAL, score_error = 0, total = 0;
    for (std::int64_t j = 0; j <= t; ++j) {
      const Reference score = dot(row(head_.qkv, 3 * t), row(head_.qkv, 3 * j + 1), rounding_);
      const double size = std::abs(score.value) * scale_;
      largest = std::max(largest, row_of_p[j].value = score.value * scale_);
      score_error =
          std::max(score_error, score.error * scale_ + size * (between_steps_ + 8 * kFp32Roundoff));
    }
    for (Reference& p : row_of_p) total += p.value = std::exp(p.value - largest);
    const double relative =
        std::expm1(2 * score_error + static_cast<double>(t + 32) * kFp32Roundoff + between_steps_);
    // The constant covers an exponential that is cut off to 0.
    for (Reference& p : row_of_p) p = {p.value / total, relative * p.value / total + 1e-37};
    return row_of_p;
  }

  // Adds a term of a product over the positions.
  void add_term(Reference& sum, Reference factor, double other) const {
    const double error = factor.error + (std::abs(factor.value) + factor.error) * error_of_sum_;
    sum.add(factor.value * other, error * std::abs(other));
  }

  void add_position(std::int64_t t, const std::vector<Reference>& p) {
    const auto input = [&](std::int64_t index) { return row(head_.qkv, index)[head_.channel]; };
    std::vector<Reference> d_p(t + 1);
    Reference mean;
    for (std::int64_t j = 0; j <= t; ++j) {
      d_p[j] = dot(row(head_.d_out, t), row(head_.qkv, 3 * j + 2), rounding_);
      d_p[j].error += (std::abs(d_p[j].value) + d_p[j].error) * between_steps_;
      add_term(mean, p[j], d_p[j].value);
      mean.error += (p[j].value + p[j].error) * d_p[j].error;
    }
    for (std::int64_t j = 0; j <= t; ++j) {
      const double excess = d_p[j].value - mean.value;
      Reference d_score{p[j].value * excess * scale_,
                        scale_ * (p[j].error * std::abs(excess) +
                                  (p[j].value + p[j].error) * (d_p[j].error + mean.error))};
      d_score.error +=
          (std::abs(d_score.value) + d_score.error) * (between_steps_ + 8 * kFp32Roundoff);
      add_term(out_[t], p[j], input(3 * j + 2));
      add_term(d_qkv_[3 * t], d_score, input(3 * j + 1));
      add_term(d_qkv_[3 * j + 1], d_score, input(3 * t));
      add_term(d_qkv_[3 * j + 2], p[j], row(head_.d_out, t)[head_.channel]);
    }
  }

  const SuspectHead& head_;
  Rounding rounding_;
  std::int64_t context_;
  double scale_;
  // The unit of rounding of the scores, the probabilities and their gradients.
  double between_steps_;
  double error_of_sum_ = error_of_sum(context_, rounding_);
  std::vector<Reference> out_, d_qkv_;
};

bool is_judged(std::span<const float> values, double largest) {
  return std::ranges::all_of(values, [&](float value) { return std::abs(value) < largest; });
}

}  // namespace

// An accumulator takes `depth` roundings of about its own size. The factor leaves room for sums
// whose terms cancel, which makes the roundings larger than the results suggest.
float sum_limit_of_product(Rounding rounding, std::int64_t depth) {
  const float accumulated = 64 * 0x1p-24F * std::sqrt(static_cast<float>(depth + 128));
  const bool rounds_factors = !rounding.exact && !rounding.bf16_factors;
  const float in_bf16 = rounds_factors ? 3 : rounding.bf16 ? 1 : 0;
  return std::max(in_bf16 * kSixDeviationsOfBf16, (rounding.exact ? 1.0F : 4.0F) * accumulated);
}

float sum_limit_of_attention(Rounding rounding) {
  if (!rounding.exact) return 4 * kSixDeviationsOfBf16;
  return rounding.bf16 ? kSixDeviationsOfBf16 : 0x1p-11F;
}

bool has_erred(const SuspectColumn& product, Rounding rounding) {
  const std::size_t depth = product.b.size();
  for (std::size_t row = 0; row < product.out.size(); ++row) {
    const std::span<const float> a = product.a.subspan(row * depth, depth);
    if (rounding.exact) {
      float sum = 0;
      for (std::size_t k = 0; k < depth; ++k) sum = std::fma(a[k], product.b[k], sum);
      sum += product.bias;
      const float right = rounding.bf16 ? widen(narrow<Bf16>(sum)) : sum;
      if (right != product.out[row] && !(std::isnan(right) && std::isnan(product.out[row])))
        return true;
      continue;
    }
    Reference sum = dot(a, product.b, rounding);
    // So that a partial sum cannot have overflowed.
    if (!(sum.error < kLargestJudged * kFp32Roundoff)) continue;
    sum.add(product.bias, std::abs(product.bias) * 2 * kBf16Roundoff);
    if (sum.refutes(product.out[row], rounding)) return true;
  }
  return false;
}

bool has_erred(const SuspectHead& attention, Rounding rounding) {
  // Three such factors meet in a gradient, and their product must not overflow in fp32.
  constexpr double kLargestInput = 1e9;
  return is_judged(attention.qkv, kLargestInput) && is_judged(attention.d_out, kLargestInput) &&
         HeadReference(attention, rounding).refutes_the_device();
}

}  // namespace ringfault
