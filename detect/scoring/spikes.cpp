#include "ringfault/detect/scoring/spikes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace ringfault {
namespace {

using Against = SpikeSettings::Against;

std::optional<double> usual_of(const SpikeSettings& settings, const History& history,
                               std::size_t column, std::optional<double> peers) {
  if (settings.against == Against::first_steps)
    return history.size() < settings.window ? std::nullopt : std::optional(history.largest(column));
  const std::optional<double> past =
      settings.against == Against::peers ? std::nullopt : history.median(column);
  return peers && settings.against != Against::history ? std::max(*peers, past.value_or(0)) : past;
}

}  // namespace

std::optional<Inspection> judge_spikes(const SpikeSettings& settings, History& history, Step step,
                                       std::vector<double> values, ConfirmSpike confirm) {
  const std::size_t ranks = values.size() / (settings.norm && settings.loss ? 2 : 1);
  Inspection inspection;
  bool judged = false;
  std::size_t worst = 0;
  std::vector<Rank> suspects;
  for (std::size_t first = 0; first < values.size(); first += ranks) {
    std::optional<double> peers;
    if (ranks > 1) peers = median_of({values.data() + first, values.data() + first + ranks});
    for (std::size_t column = first; column < first + ranks; ++column) {
      const std::optional<double> usual = usual_of(settings, history, column, peers);
      // Where there is nothing to go by yet, only a value that is not finite stands out.
      if (!usual && std::isfinite(values[column])) continue;
      judged = true;
      const double score = times_above(values[column], usual.value_or(0));
      if (score > inspection.score) worst = column;
      inspection.score = std::max(inspection.score, score);
      if (score > settings.threshold) suspects.push_back(static_cast<Rank>(column - first));
    }
  }
  if (!suspects.empty()) {
    std::ranges::sort(suspects);
    suspects.erase(std::unique(suspects.begin(), suspects.end()), suspects.end());
    inspection.finding =
        confirm(suspects, "spike",
                fmt::format("the {} of rank {} is {:.4g}, {:.3g} times the usual",
                            settings.norm && worst < ranks ? "gradient norm" : "loss",
                            worst % ranks, values[worst], inspection.score));
    // Whoever's doing it is, training cannot go on from it.
    if (!std::isfinite(values[worst])) inspection.finding->cleared = false;
  }
  const bool frozen = settings.against == Against::first_steps && history.size() == settings.window;
  if (!frozen) history.add(step, std::move(values), settings.window);
  return judged ? std::optional(inspection) : std::nullopt;
}

}  // namespace ringfault
