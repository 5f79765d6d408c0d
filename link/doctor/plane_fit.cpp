#include "ringfault/link/doctor/plane_fit.hpp"

#include <cmath>

namespace ringfault::doctor {
namespace {

// A weighted sum of the centred regressors.
struct Direction {
  Track track;
  std::vector<double> weights;
};

void subtract(double factor, const std::vector<double>& part, std::vector<double>& from) {
  for (std::size_t i = 0; i < from.size(); ++i) from[i] -= factor * part[i];
}

// Gram and Schmidt's method. Each direction is orthogonal to the earlier ones.
std::vector<Direction> directions_of(const std::vector<Regressor>& regressors,
                                     const Track& beside) {
  constexpr double kLeastLeft = 1e-6;
  std::vector<Direction> directions;
  for (std::size_t i = 0; i < regressors.size(); ++i) {
    Direction next{centred(regressors[i].track, beside), std::vector<double>(regressors.size())};
    next.weights[i] = 1;
    const double whole = dot(next.track, next.track);
    for (const Direction& earlier : directions) {
      const double shared = dot(earlier.track, next.track) / dot(earlier.track, earlier.track);
      subtract(shared, earlier.track, next.track);
      subtract(shared, earlier.weights, next.weights);
    }
    if (dot(next.track, next.track) > kLeastLeft * whole) directions.push_back(std::move(next));
  }
  return directions;
}

}  // namespace

std::optional<PlaneFit> fit_plane(const std::vector<Regressor>& regressors, Track explained) {
  constexpr std::ptrdiff_t kFewestSpareBins = 8;
  for (const Regressor& regressor : regressors) {
    if (regressor.track.size() != explained.size()) return std::nullopt;
    for (std::size_t i = 0; i < explained.size(); ++i)
      explained[i] = std::isnan(regressor.track[i]) ? kUnknown : explained[i];
  }
  const std::ptrdiff_t spare = known_in(explained) - std::ssize(regressors) - 1;
  if (spare < kFewestSpareBins) return std::nullopt;
  const std::vector<Direction> directions = directions_of(regressors, explained);
  Track left = centred(explained, explained);
  std::vector<double> slopes;
  for (const Direction& direction : directions) {
    slopes.push_back(dot(direction.track, left) / dot(direction.track, direction.track));
    subtract(slopes.back(), direction.track, left);
  }
  const double noise = dot(left, left) / static_cast<double>(spare);
  PlaneFit fit{std::vector<Rise>(regressors.size())};
  for (std::size_t k = 0; k < directions.size(); ++k) {
    // The slopes of orthogonal directions err independently.
    const double error = std::sqrt(noise / dot(directions[k].track, directions[k].track));
    const auto add = [&](double excess, Rise& rise) {
      rise = {rise.value + slopes[k] * excess, std::hypot(rise.error, error * excess)};
    };
    double of_all = 0;
    for (std::size_t i = 0; i < regressors.size(); ++i) {
      const double excess = directions[k].weights[i] * regressors[i].excess;
      add(excess, fit.each[i]);
      of_all += excess;
    }
    add(of_all, fit.all);
  }
  return fit;
}

}  // namespace ringfault::doctor
