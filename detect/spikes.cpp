#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/detect/auditor.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/copies.hpp"

// The checks that look for a rank whose gradient norm or loss stands out, and confirm it by replay.
namespace ringfault {
namespace {

struct SpikeSettings {
  enum class Against : std::uint8_t { both, history, peers, first_steps };

  bool norm = false, loss = false;
  Against against = Against::both;
  std::size_t window = 0;
  double threshold = 0;
  Auditor::Options audit;
  bool reduced = false;
};

// The score is how many times the most suspect rank's value is above what is usual.
class SpikeCheck final : public Check {
 public:
  SpikeCheck(Trainer& trainer, SpikeSettings settings)
      : trainer_(trainer), settings_(settings), auditor_(trainer, settings.audit) {}

  History* history() override { return &history_; }

  std::optional<Inspection> inspect(Stage stage, Step step) override {
    if (stage == Stage::reduced_gradient && settings_.reduced) return inspect_reduced();
    if (stage != Stage::own_gradient) return std::nullopt;
    const std::size_t ranks = trainer_.placement().ranks();
    std::vector<double> values;
    for (std::size_t rank = 0; settings_.norm && rank < ranks; ++rank)
      values.push_back(trainer_.own_gradients()[rank].norm());
    for (std::size_t rank = 0; settings_.loss && rank < ranks; ++rank)
      values.push_back(trainer_.own_losses()[rank]);
    Inspection inspection;
    bool judged = false;
    std::size_t worst = 0;
    std::vector<Rank> suspects;
    for (std::size_t first = 0; first < values.size(); first += ranks) {
      const double peers = median_of({values.data() + first, values.data() + first + ranks});
      for (std::size_t column = first; column < first + ranks; ++column) {
        const std::optional<double> usual = usual_of(column, peers);
        // Where there is nothing to go by yet, only a value that is not finite stands out.
        if (!usual && std::isfinite(values[column])) continue;
        judged = true;
        const double score = times_above(values[column], usual.value_or(0));
        if (score > inspection.score) worst = column;
        inspection.score = std::max(inspection.score, score);
        if (score > settings_.threshold) suspects.push_back(static_cast<Rank>(column - first));
      }
    }
    if (!suspects.empty()) {
      std::ranges::sort(suspects);
      suspects.erase(std::unique(suspects.begin(), suspects.end()), suspects.end());
      inspection.finding =
          auditor_.confirm(step, suspects, "spike",
                           fmt::format("the {} of rank {} is {:.4g}, {:.3g} times the usual",
                                       settings_.norm && worst < ranks ? "gradient norm" : "loss",
                                       worst % ranks, values[worst], inspection.score));
      // Whoever's doing it is, training cannot go on from it.
      if (!std::isfinite(values[worst])) inspection.finding->cleared = false;
    }
    const bool frozen = settings_.against == SpikeSettings::Against::first_steps &&
                        history_.size() == settings_.window;
    if (!frozen) history_.add(step, std::move(values), settings_.window);
    return judged ? std::optional(inspection) : std::nullopt;
  }

 private:
  // A mean is no longer than the longest of its parts, so this needs no history and no replay.
  std::optional<Inspection> inspect_reduced() const {
    double own = 0, reduced = 0;
    std::vector<std::uint64_t> copies;
    for (const Summary& gradient : trainer_.own_gradients())
      own = std::max(own, times_above(gradient.norm(), 1));
    for (const Readings& readings : trainer_.readings()) {
      reduced = std::max(reduced, times_above(readings.gradient.norm(), 1));
      copies.push_back(readings.gradient.fingerprint);
    }
    // The sum may overflow, and that is not the all-reduce's doing.
    if (!(own * static_cast<double>(copies.size()) < 1e38) || reduced <= own) return std::nullopt;
    Inspection inspection{times_above(reduced, own)};
    if (inspection.score <= settings_.threshold) return inspection;
    inspection.finding = {
        "spike",
        fmt::format(
            "the norm of the reduced gradient is {:.3g} times the largest of the ranks' own",
            inspection.score),
        {},
        blame_for_reduced(vote_among(trainer_.placement(), copies))};
    return inspection;
  }

  std::optional<double> usual_of(std::size_t column, double peers) const {
    using Against = SpikeSettings::Against;
    if (settings_.against == Against::first_steps)
      return history_.size() < settings_.window ? std::nullopt
                                                : std::optional(history_.largest(column));
    const std::optional<double> past =
        settings_.against == Against::peers ? std::nullopt : history_.median(column);
    const bool has_peers =
        settings_.against != Against::history && trainer_.placement().ranks() > 1;
    return has_peers ? std::max(peers, past.value_or(0)) : past;
  }

  Trainer& trainer_;
  SpikeSettings settings_;
  Auditor auditor_;
  History history_;
};

CheckRecipe read_spike_check(const Table& table, SpikeSettings settings) {
  const bool preset = settings.against == SpikeSettings::Against::first_steps;
  if (preset || table.choice("preset", "none", {"none", "megatron"}) == 1) {
    settings = {settings.norm, settings.loss, SpikeSettings::Against::first_steps, 100, 10};
  } else {
    settings.against = static_cast<SpikeSettings::Against>(
        table.choice("against", "both", {"both", "history", "peers"}));
  }
  settings.window =
      table.integer("window", static_cast<std::int64_t>(settings.window), {5, 10'000});
  settings.threshold = table.number("threshold", settings.threshold, {1});
  settings.reduced =
      settings.norm && !preset && table.has("reduced") && table.boolean("reduced", false);
  settings.audit = Auditor::Options::read(table, Auditor::kConfirming);
  return {[settings](Trainer& trainer) { return std::make_unique<SpikeCheck>(trainer, settings); },
          {settings.threshold, Limit::Kind::statistical}};
}

}  // namespace

CheckRecipe read_norm_check(const Table& settings) {
  return read_spike_check(settings, {.norm = true, .window = 50, .threshold = 5});
}

CheckRecipe read_loss_check(const Table& settings) {
  return read_spike_check(settings, {.loss = true, .window = 50, .threshold = 1.5});
}

CheckRecipe read_megatron_check(const Table& settings) {
  return read_spike_check(
      settings, {.norm = true, .loss = true, .against = SpikeSettings::Against::first_steps});
}

}  // namespace ringfault
