#include "ringfault/detect/monitor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace ringfault {
namespace {

// Runs the rules of a check of the catalog.
class CatalogCheck final : public Check {
 public:
  CatalogCheck(const CheckSettings& settings, Measurer& measurer, JobQueries& job)
      : settings_(settings), measurer_(measurer), job_(job) {
    measurer.prepare(settings);
  }

  History* history() override { return &memory_.values; }

  std::optional<Inspection> inspect(Stage stage, Step step) override {
    const Measurements& measured = measurer_.take(stage, settings_.needs());
    const auto rule = std::ranges::find(settings_.rules, stage, &CheckRule::stage);
    if (rule == settings_.rules.end()) return std::nullopt;
    return rule->judge({step, measured, job_, memory_});
  }

 private:
  const CheckSettings& settings_;
  Measurer& measurer_;
  JobQueries& job_;
  CheckMemory memory_;
};

// Most of a job's GPUs do not go bad in the same step.
void clear_if_most_nodes(Alarm& alarm, int nodes) {
  if (alarm.nodes.size() < 2 || 2 * std::ssize(alarm.nodes) <= nodes) return;
  clear_hardware(alarm,
                 fmt::format("{} of the {} nodes have it at once, which points to the software",
                             alarm.nodes.size(), nodes));
}

}  // namespace

void clear_hardware(Alarm& alarm, std::string reason) {
  alarm.finding.blame = {{}, std::move(reason), true};
  alarm.cleared_nodes = std::exchange(alarm.nodes, {});
}

Monitor::Monitor(const std::vector<CheckConfig>& configs, Trainer& trainer, Flow on_alarm,
                 Step last_step)
    : configs_(configs),
      on_alarm_(on_alarm),
      last_step_(last_step),
      measurer_(trainer),
      queries_(trainer, measurer_),
      scores_(configs.size()) {
  for (const CheckConfig& config : configs) {
    checks_.push_back(config.make ? config.make(trainer)
                                  : std::make_unique<CatalogCheck>(config, measurer_, queries_));
    if (Tap* tap = checks_.back()->tap()) trainer.taps().attach(*tap);
  }
}

void Monitor::copy_histories(const Monitor& origin) {
  restore(origin.histories());
}

std::vector<History::Rows> Monitor::histories() const {
  std::vector<History::Rows> histories(checks_.size());
  for (std::size_t i = 0; i < checks_.size(); ++i) {
    if (const History* history = checks_[i]->history()) histories[i] = history->rows();
  }
  return histories;
}

void Monitor::restore(const std::vector<History::Rows>& histories) {
  for (std::size_t i = 0; i < checks_.size(); ++i) {
    if (History* history = checks_[i]->history()) *history = History(histories.at(i));
  }
}

MeasurementSet Monitor::needs_in(Step step) const {
  MeasurementSet needs;
  for (std::size_t i = 0; i < configs_.size(); ++i) {
    if (is_due(i, step)) needs.add(configs_[i].needs());
  }
  return needs;
}

void Monitor::begin_step(Step step) {
  measurer_.begin(step, needs_in(step), needs_in(step + 1));
  for (std::size_t i = 0; i < checks_.size(); ++i) {
    if (History* history = checks_[i]->history()) history->drop_from(step);
    checks_[i]->begin(step, is_due(i, step));
  }
  std::fill(scores_.begin(), scores_.end(), std::nullopt);
  alarms_.clear();
  saw_update_ = false;
}

Flow Monitor::inspect(Stage stage, Step step, Trainer& trainer) {
  saw_update_ = stage == Stage::updated_weights;
  for (std::size_t i = 0; i < checks_.size(); ++i) {
    if (!is_due(i, step)) continue;
    const std::optional<Inspection> inspection = checks_[i]->inspect(stage, step);
    if (!inspection) continue;
    scores_[i] = std::max(scores_[i].value_or(inspection->score), inspection->score);
    if (!inspection->finding || has_alarmed(configs_[i].name)) continue;
    alarms_.push_back({step, configs_[i].name, *inspection->finding,
                       trainer.placement().nodes_of(inspection->finding->blame.ranks)});
    clear_if_most_nodes(alarms_.back(), trainer.placement().nodes());
    if (on_alarm_ == Flow::end_step && !inspection->finding->cleared) return Flow::end_step;
  }
  return Flow::go_on;
}

bool Monitor::has_alarmed(const std::string& check) const {
  return std::any_of(alarms_.begin(), alarms_.end(),
                     [&](const Alarm& alarm) { return alarm.check == check; });
}

}  // namespace ringfault
