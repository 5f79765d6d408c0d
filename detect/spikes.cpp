#include "ringfault/detect/scoring/spikes.hpp"

#include "ringfault/detect/auditor.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/copies.hpp"
#include "ringfault/detect/scoring/reduced_norm.hpp"

namespace ringfault {
namespace {

// Looks for a rank whose gradient norm or loss stands out, and confirms it by replay.
class SpikeCheck final : public Check {
 public:
  SpikeCheck(Trainer& trainer, SpikeSettings settings)
      : trainer_(trainer), settings_(settings), auditor_(trainer, settings.audit) {}

  History* history() override { return &history_; }

  std::optional<Inspection> inspect(Stage stage, Step step) override {
    if (stage == Stage::reduced_gradient && settings_.reduced) return inspect_reduced();
    if (stage != Stage::own_gradient) return std::nullopt;
    std::vector<double> values = settings_.norm ? own_norms() : std::vector<double>();
    for (Rank rank = 0; settings_.loss && rank < trainer_.placement().ranks(); ++rank)
      values.push_back(trainer_.own_losses()[rank]);
    return judge_spikes(
        settings_, history_, step, std::move(values),
        [&](const std::vector<Rank>& suspects, std::string kind, std::string evidence) {
          return auditor_.confirm(step, suspects, std::move(kind), std::move(evidence));
        });
  }

 private:
  std::vector<double> own_norms() const {
    std::vector<double> norms;
    for (const Summary& gradient : trainer_.own_gradients()) norms.push_back(gradient.norm());
    return norms;
  }

  std::optional<Inspection> inspect_reduced() const {
    std::vector<double> reduced;
    for (const Readings& readings : trainer_.readings())
      reduced.push_back(readings.gradient.norm());
    return judge_reduced_norm(own_norms(), reduced, settings_.threshold,
                              [&] { return vote_on_reduced(trainer_); });
  }

  Trainer& trainer_;
  SpikeSettings settings_;
  Auditor auditor_;
  History history_;
};

CheckRecipe read_spike_check(std::string_view check, const Table& table) {
  const SpikeSettings settings = SpikeSettings::read(check, table);
  return {[settings](Trainer& trainer) { return std::make_unique<SpikeCheck>(trainer, settings); },
          settings.limit()};
}

}  // namespace

CheckRecipe read_norm_check(const Table& settings) {
  return read_spike_check("norm", settings);
}

CheckRecipe read_loss_check(const Table& settings) {
  return read_spike_check("loss", settings);
}

CheckRecipe read_megatron_check(const Table& settings) {
  return read_spike_check("megatron", settings);
}

}  // namespace ringfault
