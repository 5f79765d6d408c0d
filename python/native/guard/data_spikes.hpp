#pragma once

#include <algorithm>

#include "ringfault/detect/scoring/spikes.hpp"

namespace ringfault::python {

// As judge_spikes, for data that often stands out by itself, as a loss near zero does. Once two of
// the window's steps have stood out through no device's fault, a spike must also be `threshold`
// times twice the window's largest value. Each row of `peaks` has a step's largest value, and 1 if
// the step stood out.
inline std::optional<Inspection> judge_spikes_beyond_the_data(const SpikeSettings& settings,
                                                              History& history, History& peaks,
                                                              Step step,
                                                              const std::vector<double>& values,
                                                              ConfirmSpike confirm) {
  const auto stood_out = [](const auto& row) { return row.second[1] != 0; };
  const bool is_noisy = std::ranges::count_if(peaks.rows(), stood_out) >= 2;
  // Twice, since the first steps have seen little of such data's tail.
  const double known = is_noisy ? 2 * peaks.largest(0) : 0;

  bool is_new = false;
  double beyond_known = 0;
  const auto confirm_if_new = [&](const std::vector<Rank>& suspects, std::string kind,
                                  std::string evidence) -> Finding {
    for (const Rank rank : suspects)
      beyond_known = std::max(beyond_known, times_above(values[rank], known));
    is_new = beyond_known > settings.threshold;
    return is_new ? confirm(suspects, std::move(kind), std::move(evidence))
                  : Finding{.cleared = true};
  };
  std::optional<Inspection> result = judge_spikes(settings, history, step, values, confirm_if_new);

  const bool found = result && result->finding;
  if (!found || result->finding->cleared)
    peaks.add(step, {std::ranges::max(values), found ? 1.0 : 0.0}, settings.window);
  if (found && !is_new) return Inspection{beyond_known};
  return result;
}

}  // namespace ringfault::python
