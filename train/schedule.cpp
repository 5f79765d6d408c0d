#include "ringfault/train/schedule.hpp"

#include <numbers>

namespace ringfault {
namespace {

// Taylor's series on [0, pi], because the last bit of cos differs between C libraries.
double cosine(double angle) {
  double sum = 1;
  for (int n = 30; n > 0; n -= 2) sum = 1 - sum * angle * angle / (n * (n - 1));
  return sum;
}

}  // namespace

Schedule::Schedule(const Table& train, Step steps)
    : steps_(steps),
      peak_(train.number("learning_rate", 1e-3, {0, 1e38})),
      warmup_(train.integer("warmup_steps", 0, {})),
      decay_(static_cast<Decay>(
          train.choice("schedule", "constant", {"constant", "linear", "cosine"}))) {
  if (decay_ == Decay::constant) {
    train.forbid("final_learning_rate", R"(needs schedule = "linear" or "cosine")");
  } else {
    final_ = train.number("final_learning_rate", 0, {0, peak_});
  }
}

double Schedule::learning_rate(Step step) const {
  if (step <= warmup_) return peak_ * static_cast<double>(step) / static_cast<double>(warmup_);
  if (decay_ == Decay::constant) return peak_;
  const double progress =
      static_cast<double>(step - warmup_) / static_cast<double>(steps_ - warmup_);
  if (progress >= 1) return final_;
  const double left =
      decay_ == Decay::linear ? 1 - progress : (1 + cosine(std::numbers::pi * progress)) / 2;
  return final_ + (peak_ - final_) * left;
}

}  // namespace ringfault
