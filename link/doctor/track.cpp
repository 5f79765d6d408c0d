#include "ringfault/link/doctor/track.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ringfault::doctor {

std::ptrdiff_t known_in(const Track& track) {
  return std::ranges::count_if(track, [](double value) { return !std::isnan(value); });
}

double mean_of(std::span<const double> track) {
  double sum = 0, known = 0;
  for (const double value : track) {
    if (std::isnan(value)) continue;
    sum += value;
    ++known;
  }
  return known > 0 ? sum / known : kUnknown;
}

Track centred(const Track& track, const Track& beside) {
  double sum = 0, known = 0, largest = 0;
  for (std::size_t i = 0; i < track.size(); ++i) {
    if (std::isnan(track[i] + beside[i])) continue;
    sum += track[i];
    ++known;
  }
  Track result(track.size());
  for (std::size_t i = 0; i < track.size(); ++i) {
    result[i] = std::isnan(track[i] + beside[i]) ? 0 : track[i] - sum / known;
    largest = std::max(largest, std::abs(result[i]));
  }
  return largest > 1e-7 * std::abs(sum / known) ? result : Track(track.size());
}

double dot(std::span<const double> one, std::span<const double> other) {
  return std::transform_reduce(one.begin(), one.end(), other.begin(), 0.0);
}

double lagged_dot(std::span<const double> x, std::span<const double> y, std::ptrdiff_t lag) {
  const std::size_t length = x.size() - std::abs(lag);
  return lag >= 0 ? dot(x.first(length), y.last(length)) : dot(x.last(length), y.first(length));
}

double correlation_of(const Track& x, const Track& y) {
  if (x.size() != y.size()) return 0;
  const Track across = centred(x, y), up = centred(y, x);
  const double scale = std::sqrt(dot(across, across)) * std::sqrt(dot(up, up));
  return scale > 0 ? dot(across, up) / scale : 0;
}

Track regress_out(const Track& cause, const Track& track) {
  Track rest = centred(track, cause);
  const double before = dot(rest, rest);
  const auto take_out = [](const Track& part, Track& from) {
    const double size = dot(part, part), share = size > 0 ? dot(part, from) / size : 0;
    for (std::size_t i = 0; i < from.size(); ++i) from[i] -= share * part[i];
  };
  const Track line = centred(cause, track);
  Track squares(line.size());
  for (std::size_t i = 0; i < line.size(); ++i)
    squares[i] = std::isnan(cause[i] + track[i]) ? kUnknown : line[i] * line[i];
  Track bend = centred(squares, squares);
  const double whole_bend = dot(bend, bend);
  take_out(line, bend);
  take_out(line, rest);
  // Two levels have no bend but rounding.
  if (dot(bend, bend) > 1e-12 * whole_bend) take_out(bend, rest);
  const bool explained = dot(rest, rest) <= 1e-12 * before;
  for (std::size_t i = 0; i < rest.size(); ++i)
    rest[i] = std::isnan(squares[i]) ? kUnknown : (explained ? 0 : rest[i]);
  return rest;
}

Track shifted(const Track& track, int lag) {
  Track result(track.size(), kUnknown);
  for (std::ptrdiff_t i = std::max(0, -lag); i < std::ssize(track) - std::max(0, lag); ++i)
    result[i] = track[i + lag];
  return result;
}

Track coarser(const Track& track) {
  constexpr std::size_t kFewestLongBins = 24, kMostJoined = 4;
  const std::size_t joined =
      std::clamp<std::size_t>(track.size() / kFewestLongBins, 1, kMostJoined);
  Track means;
  for (std::size_t first = 0; first + joined <= track.size(); first += joined)
    means.push_back(mean_of(std::span(track).subspan(first, joined)));
  return means;
}

}  // namespace ringfault::doctor
