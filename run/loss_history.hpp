#pragma once

#include <numeric>
#include <optional>
#include <vector>

namespace ringfault {

// The losses of the steps up to one point of the run.
struct LossHistory {
  static constexpr std::size_t kWindow = 10;

  void record(double loss) {
    if (!first) first = loss;
    if (recent.size() == kWindow) recent.erase(recent.begin());
    recent.push_back(loss);
  }

  std::optional<double> recent_mean() const {
    if (recent.empty()) return std::nullopt;
    return std::accumulate(recent.begin(), recent.end(), 0.0) / static_cast<double>(recent.size());
  }

  std::optional<double> first;
  std::vector<double> recent;
};

}  // namespace ringfault
