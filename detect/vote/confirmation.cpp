#include "ringfault/detect/vote/confirmation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "ringfault/core/number_formats.hpp"

namespace ringfault {
namespace {

constexpr double kFp32Roundoff = 0x1p-24;
// Rounding to bf16 moves a value by 0.74 * 2^-8 / sqrt(3) of its size, as a root mean square over
// the mantissas. This is six times that.
constexpr float kSixDeviationsOfBf16 = 0.01F;
// A library stores up to about a hundred partial sums of one result. Their errors are independent,
// and each is a rounding of at most the largest partial sum.
constexpr double kPartialSumRoundings = 16;

// A result in double, and the most by which rounding can move a device's result from it.
struct Reference {
  void add(double term, double term_error) {
    value += term;
    error += term_error;
    peak = std::max(peak, std::abs(value));
  }

  bool refutes(float result, const Rounding& rounding) const {
    const double off =
        error + (rounding.bf16_partial_sums ? kPartialSumRoundings : 0) * kBf16Roundoff * peak;
    const double stored = (rounding.bf16 ? kBf16Roundoff : kFp32Roundoff) * (std::abs(value) + off);
    return peak + off < rounding.largest &&
           !(std::abs(result - value) <= 1.01 * (off + stored) + rounding.smallest);
  }

  // `peak` is the largest size that the sum has had.
  double value = 0, error = 0, peak = 0;
};

// The most that a sum of this many products is off, as a share of the sum of their magnitudes.
double error_of_sum(std::int64_t terms, const Rounding& rounding) {
  const double chain = static_cast<double>(terms + 4) * kFp32Roundoff * (rounding.exact ? 1 : 4);
  return std::expm1(chain) + 2.01 * rounding.of_factors;
}

// Its `peak` is the sum of the terms' magnitudes.
Reference short_dot(std::span<const float> left, std::span<const float> right,
                    const Rounding& rounding) {
  double sum = 0, size = 0;
  for (std::size_t i = 0; i < left.size(); ++i) {
    const double term = double{left[i]} * right[i];
    sum += term;
    size += std::abs(term);
  }
  return {sum, size * error_of_sum(std::ssize(left), rounding), size};
}

// For a long sum, error_of_sum() would excuse errors as large as the result. But an addition errs
// by a share of its partial sum, which is far smaller than the sum of the terms' magnitudes. That
// bounds a device which truncates, with up to 64 interleaved partial sums. A second term, eight
// deviations of independent errors, covers any other order.
Reference long_dot(std::span<const float> left, std::span<const float> right,
                   const Rounding& rounding) {
  std::array<double, 64> lanes{};
  double size = 0, in_lanes = 0, most_in_lanes = 0;
  Reference sum;
  for (std::size_t i = 0; i < left.size(); ++i) {
    const double term = double{left[i]} * right[i];
    double& lane = lanes[i % lanes.size()];
    in_lanes += std::abs(lane + term) - std::abs(lane);
    most_in_lanes = std::max(most_in_lanes, in_lanes);
    lane += term;
    size += std::abs(term);
    sum.add(term, 0);
  }
  const auto terms = static_cast<double>(left.size() + 4);
  sum.error = kFp32Roundoff * (4 * terms * most_in_lanes + 8 * std::sqrt(terms) * size) +
              2.01 * rounding.of_factors * size;
  // A partial sum may have overflowed.
  if (!(most_in_lanes < rounding.largest)) sum.error = HUGE_VAL;
  return sum;
}

// The results of attention in one channel, by position.
class HeadReference {
 public:
  HeadReference(const SuspectHead& head, const Rounding& rounding)
      : head_(head),
        rounding_(rounding),
        keys_(std::ssize(head.key) / head.width),
        queries_(std::ssize(head.heads.front().query) / head.width),
        between_steps_(rounding.bf16 && !rounding.exact ? kBf16Roundoff : kFp32Roundoff),
        error_of_sum_(error_of_sum(std::max(keys_, queries_ * std::ssize(head.heads)), rounding)),
        d_key_(keys_),
        d_value_(keys_) {}

  bool refutes_the_device() {
    for (const SuspectHead::OfQueries& queries : head_.heads) {
      for (std::int64_t t = 0; t < queries_; ++t) {
        if (refutes_position(queries, t)) return true;
      }
    }
    for (std::int64_t j = 0; j < keys_; ++j) {
      if (d_key_[j].refutes(element(head_.d_key, j), rounding_) ||
          d_value_[j].refutes(element(head_.d_value, j), rounding_))
        return true;
    }
    return false;
  }

 private:
  std::span<const float> row(std::span<const float> matrix, std::int64_t index) const {
    return matrix.subspan(index * head_.width, head_.width);
  }
  float element(std::span<const float> matrix, std::int64_t index) const {
    return row(matrix, index)[head_.channel];
  }

  std::vector<Reference> probabilities_at(const SuspectHead::OfQueries& queries,
                                          std::int64_t t) const {
    std::vector<Reference> row_of_p(head_.causal ? t + 1 : keys_);
    double largest = -HUGE_VAL, score_error = 0, total = 0;
    for (std::int64_t j = 0; j < std::ssize(row_of_p); ++j) {
      const Reference dot = short_dot(row(queries.query, t), row(head_.key, j), rounding_);
      const double scaled = dot.value * head_.scale;
      const double score = scaled + (queries.mask.empty() ? 0 : queries.mask[t * keys_ + j]);
      const double size = std::max(std::abs(scaled), std::abs(score));
      row_of_p[j] = {
          score, dot.error * std::abs(head_.scale) + size * (between_steps_ + 8 * kFp32Roundoff)};
      largest = std::max(largest, score);
    }
    for (Reference& p : row_of_p) {
      // A key that is masked out has a probability of 0, however its score was rounded.
      if (p.value + p.error > largest - 200) score_error = std::max(score_error, p.error);
      total += p.value = std::exp(p.value - largest);
    }
    const double additions = static_cast<double>(row_of_p.size() + 31) * (rounding_.exact ? 1 : 4);
    const double relative =
        std::expm1(2 * score_error + additions * kFp32Roundoff + between_steps_);
    // The constant covers an exponential that is cut off to 0. If every key is masked out, these
    // are NaN, and what depends on them refutes nothing.
    for (Reference& p : row_of_p) p = {p.value / total, relative * p.value / total + 1e-37};
    return row_of_p;
  }

  // Adds a term of a product over the positions.
  void add_term(Reference& sum, Reference factor, double other) const {
    const double error = factor.error + (std::abs(factor.value) + factor.error) * error_of_sum_;
    sum.add(factor.value * other, error * std::abs(other));
  }

  // Also adds the position's share to the gradients of the keys and values.
  bool refutes_position(const SuspectHead::OfQueries& queries, std::int64_t t) {
    const std::vector<Reference> p = probabilities_at(queries, t);
    std::vector<Reference> d_p(p.size());
    Reference mean, out, d_query;
    for (std::int64_t j = 0; j < std::ssize(p); ++j) {
      d_p[j] = short_dot(row(queries.d_out, t), row(head_.value, j), rounding_);
      d_p[j].error += (std::abs(d_p[j].value) + d_p[j].error) * between_steps_;
      add_term(mean, p[j], d_p[j].value);
      mean.error += (p[j].value + p[j].error) * d_p[j].error;
      // A fused kernel takes this mean from the stored output, whose channels are each rounded.
      if (!rounding_.exact) mean.error += 2 * p[j].value * d_p[j].peak * between_steps_;
    }
    for (std::int64_t j = 0; j < std::ssize(p); ++j) {
      const double excess = d_p[j].value - mean.value;
      Reference d_score{
          p[j].value * excess * head_.scale,
          std::abs(head_.scale) * (p[j].error * std::abs(excess) +
                                   (p[j].value + p[j].error) * (d_p[j].error + mean.error))};
      d_score.error +=
          (std::abs(d_score.value) + d_score.error) * (between_steps_ + 8 * kFp32Roundoff);
      add_term(out, p[j], element(head_.value, j));
      add_term(d_query, d_score, element(head_.key, j));
      add_term(d_key_[j], d_score, element(queries.query, t));
      add_term(d_value_[j], p[j], element(queries.d_out, t));
    }
    return out.refutes(element(queries.out, t), rounding_) ||
           d_query.refutes(element(queries.d_query, t), rounding_);
  }

  const SuspectHead& head_;
  Rounding rounding_;
  std::int64_t keys_, queries_;
  // The unit of rounding of the scores, the probabilities and their gradients.
  double between_steps_;
  double error_of_sum_;
  std::vector<Reference> d_key_, d_value_;
};

bool is_judged(std::span<const float> values, double largest) {
  return std::ranges::all_of(values, [&](float value) { return std::abs(value) < largest; });
}

}  // namespace

// An accumulator takes `depth` roundings of about its own size. The factor leaves room for sums
// whose terms cancel, which makes the roundings larger than the results suggest.
float sum_limit_of_product(Rounding rounding, std::int64_t depth) {
  const float accumulated = 64 * 0x1p-24F * std::sqrt(static_cast<float>(depth + 128));
  const float in_bf16 = std::max(static_cast<float>(3 * rounding.of_factors / kBf16Roundoff),
                                 rounding.bf16 ? 1.0F : 0.0F);
  return std::max(in_bf16 * kSixDeviationsOfBf16, (rounding.exact ? 1.0F : 4.0F) * accumulated);
}

float sum_limit_of_attention(Rounding rounding) {
  const bool is_narrow = rounding.bf16 || rounding.of_factors > 0;
  return (rounding.exact ? 1.0F : 4.0F) * (is_narrow ? kSixDeviationsOfBf16 : 0x1p-11F);
}

bool has_erred(const SuspectColumn& product, Rounding rounding) {
  const std::size_t depth = product.b.size();
  for (std::size_t row = 0; row < product.out.size(); ++row) {
    const std::span<const float> a = product.a.subspan(row * depth, depth);
    if (rounding.exact) {
      float sum = 0;
      for (std::size_t k = 0; k < depth; ++k) sum = std::fma(a[k], product.b[k], sum);
      sum += product.addend[row];
      const float right = rounding.bf16 ? widen(narrow<Bf16>(sum)) : sum;
      if (right != product.out[row] && !(std::isnan(right) && std::isnan(product.out[row])))
        return true;
      continue;
    }
    Reference sum = long_dot(a, product.b, rounding);
    // A library may round the addend, or the product before it adds the two.
    const double between_steps =
        rounding.bf16 || rounding.of_factors > 0 ? kBf16Roundoff : kFp32Roundoff;
    // One that starts from the addend has that in every partial sum.
    const double chain = 4 * static_cast<double>(depth) * kFp32Roundoff;
    sum.add(product.addend[row], (2 * between_steps + chain) * std::abs(product.addend[row]));
    if (sum.refutes(product.out[row], rounding)) return true;
  }
  return false;
}

bool has_erred(const SuspectHead& attention, Rounding rounding) {
  // Three such factors meet in a gradient, and their product must not overflow in fp32.
  constexpr double kLargestInput = 1e9;
  const auto has_small_inputs = [](const SuspectHead::OfQueries& head) {
    return is_judged(head.query, kLargestInput) && is_judged(head.d_out, kLargestInput);
  };
  return is_judged(attention.key, kLargestInput) && is_judged(attention.value, kLargestInput) &&
         std::ranges::all_of(attention.heads, has_small_inputs) &&
         HeadReference(attention, rounding).refutes_the_device();
}

}  // namespace ringfault
