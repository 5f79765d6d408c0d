#include "ringfault/recover/suspect_window.hpp"

#include <algorithm>

namespace ringfault {

SuspectWindow::SuspectWindow(const std::vector<CheckConfig>& checks)
    : checks_(checks), last_clean_(checks.size(), 0) {}

void SuspectWindow::record_clean(Step step, const Monitor& monitor) {
  for (std::size_t i = 0; i < last_clean_.size(); ++i) {
    if (monitor.scores()[i]) last_clean_[i] = step;
  }
}

void SuspectWindow::roll_back(Step checkpoint) {
  for (Step& step : last_clean_) step = std::min(step, checkpoint);
}

Step SuspectWindow::last_clean(const std::string& check) const {
  const auto config = std::find_if(checks_.begin(), checks_.end(),
                                   [&](const CheckConfig& other) { return other.name == check; });
  invariant(config != checks_.end(), "the check is one of the run's");
  return last_clean_[config - checks_.begin()];
}

}  // namespace ringfault
