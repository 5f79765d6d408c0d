#include <fmt/core.h>

#include <cmath>

#include "ringfault/link/model/error_model.hpp"

namespace ringfault::link {
namespace {

class IndependentErrors final : public ErrorModel {
 public:
  IndependentErrors(double ber, Line line, bool after_fec)
      : ber_(ber), line_(line), after_fec_(after_fec) {}

  std::string description() const override {
    return fmt::format("independent errors at a BER of {:g} {} FEC", ber_,
                       after_fec_ ? "after" : "before");
  }
  bool after_fec() const override { return after_fec_; }

  // The binomial's tail is summed term by term, since 1 minus the rest would lose all of 1e-82.
  ErrorProfile profile(double scale) const override {
    const double ber = ber_at(scale);
    if (after_fec_ || ber == 0) return {.post_fec_ber = ber};
    ErrorProfile result{.pre_fec_ber = ber};
    const double log_right = kSymbolBits * std::log1p(-ber);
    result.bits_per_wrong_symbol = kSymbolBits * ber / -std::expm1(log_right);
    const double log_odds = std::log(-std::expm1(log_right)) - log_right;
    double log_term = kCodewordSymbols * log_right;
    for (int wrong = 0; wrong <= kCodewordSymbols; ++wrong) {
      if (wrong < kHistogramBins) {
        result.histogram[wrong] = std::exp(log_term);
      } else {
        result.codeword_loss += std::exp(log_term);
      }
      log_term += log_odds + std::log((kCodewordSymbols - wrong) / (wrong + 1.0));
    }
    result.codeword_loss = std::min(result.codeword_loss, 1.0);
    result.block_loss = -std::expm1(line_.interleave * std::log1p(-result.codeword_loss));
    return result;
  }

  ErrorStream stream(double scale, RandomSequence& random) const override {
    return [&random, ber = ber_at(scale), position = std::int64_t{-1}]() mutable {
      return position = std::min(kNever, position + 1 + geometric_gap(ber, random));
    };
  }

 private:
  double ber_at(double scale) const { return std::min(ber_ * scale, kLargestBer); }

  double ber_;
  Line line_;
  bool after_fec_;
};

}  // namespace

std::shared_ptr<const ErrorModel> independent_errors(double ber, Line line) {
  return std::make_shared<IndependentErrors>(ber, line, false);
}

std::shared_ptr<const ErrorModel> errors_after_fec(double ber) {
  return std::make_shared<IndependentErrors>(ber, Line(), true);
}

}  // namespace ringfault::link
