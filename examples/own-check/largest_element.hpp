#pragma once

#include <ringfault/testing/scenario.hpp>

#include <string>
#include <vector>

// A check of one's own: no element of a rank's gradient may be above a limit.
class LargestElement final : public ringfault::Check {
 public:
  // Reads its keys from its entry in [checks].
  static ringfault::CheckRecipe read(const ringfault::Table& settings) {
    const double limit = settings.number("threshold", 100, {});
    return {.make =
                [limit](ringfault::Trainer& trainer) {
                  return std::make_unique<LargestElement>(trainer, limit);
                },
            .limit = {limit, ringfault::Limit::Kind::statistical}};
  }

  LargestElement(ringfault::Trainer& trainer, double limit) : trainer_(trainer), limit_(limit) {}

  std::optional<ringfault::Inspection> inspect(ringfault::Stage stage,
                                               ringfault::Step /*step*/) override {
    if (stage != ringfault::Stage::own_gradient) return std::nullopt;
    ringfault::Inspection inspection;
    std::vector<ringfault::Rank> above;
    const std::vector<ringfault::Summary>& gradients = trainer_.own_gradients();
    for (ringfault::Rank rank = 0; rank < std::ssize(gradients); ++rank) {
      const double largest = gradients[rank].largest_magnitude;
      inspection.score = std::max(inspection.score, largest);
      if (largest > limit_) above.push_back(rank);
    }
    if (!above.empty()) {
      inspection.finding = {.kind = "bound",
                            .evidence = "a gradient element is above " + std::to_string(limit_),
                            .blame = {above, "it computed that element"}};
    }
    return inspection;
  }

 private:
  ringfault::Trainer& trainer_;
  double limit_;
};
