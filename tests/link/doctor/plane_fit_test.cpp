#include "ringfault/link/doctor/plane_fit.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace ringfault::doctor {
namespace {

// Over 16 bins, the waves of the periods 2, 4 and 8 are orthogonal, and each has a square of 16.
double wave(int bin, int period) {
  return bin % period < period / 2 ? 1 : -1;
}

TEST(PlaneFit, TellsRegressorsApartThatGoTogether) {
  Track first, second, explained;
  for (int bin = 0; bin < 16; ++bin) {
    first.push_back(wave(bin, 2));
    second.push_back(wave(bin, 2) + wave(bin, 4));
    explained.push_back(7 + 2 * first.back() + 3 * second.back() + wave(bin, 8));
  }
  const PlaneFit fit = fit_plane({{first, 10}, {second, 1}}, explained).value_or(PlaneFit());
  ASSERT_EQ(fit.each.size(), 2);
  EXPECT_NEAR(fit.each[0].value, 20, 1e-9);
  EXPECT_NEAR(fit.each[1].value, 3, 1e-9);
  // The noise has the variance 16 / 13, and the inverse of X'X is [2, -1; -1, 1] / 16.
  EXPECT_NEAR(fit.each[0].error, std::sqrt(200.0 / 13), 1e-9);
  EXPECT_NEAR(fit.all.error, std::sqrt((200.0 - 20 + 1) / 13), 1e-9);
  EXPECT_NEAR(fit_plane({{first, 1}, {first, 1}}, explained).value_or(PlaneFit()).all.value, 5,
              1e-9);
  std::fill(first.begin(), first.begin() + 8, kUnknown);
  EXPECT_FALSE(fit_plane({{first, 1}}, explained));
}

}  // namespace
}  // namespace ringfault::doctor
