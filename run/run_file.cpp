#include "ringfault/run/run_file.hpp"

#include <fmt/ranges.h>

#include <limits>

#include "ringfault/core/text.hpp"
#include "ringfault/run/resume/run_identity.hpp"
#include "ringfault/run/run_json.hpp"

namespace ringfault {
namespace {

constexpr std::int64_t kResultsVersion = 1;
constexpr std::size_t kBufferedSteps = 1024;
constexpr double kAbsent = std::numeric_limits<double>::quiet_NaN();

// A step's row has these, then a value for each rank of the next two, then each check's score.
constexpr std::array kIntegerSeries{"steps/step", "steps/attempt", "steps/completed"};
constexpr std::array kRealSeries{"steps/seconds", "steps/learning_rate", "steps/loss"};
constexpr std::array kSeriesByRank{"steps/rank_loss", "steps/grad_norm"};

// Writes one field of all rows as a dataset of a group.
template <class Row>
class Columns {
 public:
  Columns(Hdf5Writer& writer, std::string group, const std::vector<Row>& rows)
      : writer_(writer), group_(std::move(group)), rows_(rows) {}

  template <class Value, class Field>
  void add(const char* name, const Field& field) {
    std::vector<Value> values;
    values.reserve(rows_.size());
    for (const Row& row : rows_) values.push_back(std::invoke(field, row));
    writer_.append(group_ + "/" + name, std::span<const Value>(values));
  }

 private:
  Hdf5Writer& writer_;
  std::string group_;
  const std::vector<Row>& rows_;
};

template <class Items>
std::string joined(const Items& items) {
  return fmt::format("{}", fmt::join(items, ","));
}

}  // namespace

RunFile::RunFile(const std::filesystem::path& path, Overwrite overwrite, const RunConfig& config)
    : config_(config), writer_(path, overwrite) {
  writer_.attribute("format", "ringfault-results");
  writer_.attribute("version", kResultsVersion);
  writer_.attribute("kind", "run");
  writer_.attribute("ringfault_version", RINGFAULT_VERSION);
  writer_.text("scenario", config.resolved_scenario);
  if (!config.training.checkpoints.folder) return;
  const RunIdentity identity = RunIdentity::of(config);
  std::string label = fmt::format("{} {}", identity.training, identity.faults);
  for (const CheckConfig& check : config.checks) label += check.name;
  journal_.emplace(path.string() + ".journal", label,
                   kIntegerSeries.size() + kRealSeries.size() +
                       kSeriesByRank.size() * config.training.cluster.ranks() +
                       config.checks.size());
}

std::vector<double> RunFile::row_of(const StepRecord& record) const {
  std::vector<double> row{static_cast<double>(record.step),
                          static_cast<double>(record.attempt),
                          record.completed ? 1.0 : 0.0,
                          record.seconds,
                          record.learning_rate,
                          record.completed ? record.loss() : kAbsent};
  for (const bool norm : {false, true}) {
    const std::size_t end = row.size() + config_.training.cluster.ranks();
    for (const Readings& rank : record.readings)
      row.push_back(norm ? rank.gradient.norm() : rank.loss);
    row.resize(end, kAbsent);
  }
  for (const std::optional<double>& score : record.scores) row.push_back(score.value_or(kAbsent));
  return row;
}

void RunFile::before_checkpoint(const StepRecord& record) {
  if (journal_) journal_->secure(row_of(record));
}

void RunFile::on_step(const StepRecord& record) {
  if (record.before_restart || record.after_training) return;
  const std::vector<double> row = row_of(record);
  if (journal_) journal_->add(row);
  add_row(row);
}

void RunFile::on_resume(const RunResult& so_far) {
  const auto add = [&](std::span<const double> row) { add_row(row); };
  has_all_steps_ =
      journal_ && journal_->go_on_after(so_far.steps_run, add) && so_far.steps_run >= so_far.steps;
}

void RunFile::add_row(std::span<const double> row) {
  auto next = row.begin();
  for (const char* name : kIntegerSeries)
    integers_[name].push_back(static_cast<std::int64_t>(*next++));
  for (const char* name : kRealSeries) reals_[name].push_back(*next++);
  for (const char* name : kSeriesByRank) {
    for (Rank rank = 0; rank < config_.training.cluster.ranks(); ++rank)
      reals_by_rank_[name].push_back(*next++);
  }
  for (const CheckConfig& check : config_.checks) reals_["scores/" + check.name].push_back(*next++);
  if (integers_["steps/step"].size() == kBufferedSteps) flush_series();
}

void RunFile::flush_series() {
  const auto flush = [&](auto& datasets, auto... row_width) {
    for (auto& [name, values] : datasets) {
      writer_.append(name, std::span(std::as_const(values)), row_width...);
      values.clear();
    }
  };
  flush(integers_);
  flush(reals_);
  flush(reals_by_rank_, config_.training.cluster.ranks());
}

void RunFile::write_injections(const RunResult& result) {
  const auto fault = [&](const Injection& row) -> const Fault& {
    return config_.faults[row.fault];
  };
  Columns table(writer_, "injections", result.injections);
  table.add<std::int64_t>("fault", &Injection::fault);
  table.add<std::int64_t>("step", &Injection::step);
  table.add<std::int64_t>("rank", [&](const auto& row) { return fault(row).rank; });
  table.add<std::int64_t>("node", [](const auto& row) { return row.gpu.node; });
  table.add<std::int64_t>("audit_of", [](const auto& row) { return row.audit ? row.work_of : -1; });
  table.add<std::string>("site", [&](const auto& row) { return name_of(fault(row).target.site); });
  table.add<std::string>("tensor",
                         [&](const auto& row) { return fault(row).target_at(row.target).name; });
  table.add<std::int64_t>("index", [](const auto& row) { return row.element.index; });
  table.add<double>("before", [](const auto& row) { return row.element.before; });
  table.add<double>("after", [](const auto& row) { return row.element.after; });
}

void RunFile::write_alarms_and_recoveries(const RunResult& result) {
  Columns alarms(writer_, "alarms", result.alarms);
  alarms.add<std::int64_t>("step", &Alarm::step);
  alarms.add<std::string>("check", &Alarm::check);
  alarms.add<std::int64_t>("cleared", [](const auto& row) { return row.finding.cleared ? 1 : 0; });
  alarms.add<std::string>("ranks", [](const auto& row) { return joined(row.finding.blame.ranks); });
  alarms.add<std::string>("nodes", [](const auto& row) { return joined(row.nodes); });

  Columns recoveries(writer_, "recoveries", result.recoveries);
  recoveries.add<std::int64_t>("step", &Rollback::step);
  recoveries.add<std::string>("nodes", [](const auto& row) { return joined(row.nodes); });
  recoveries.add<std::int64_t>("resumed_from", &Rollback::resumed_from);
}

void RunFile::commit(const RunResult& result) {
  flush_series();
  write_injections(result);
  write_alarms_and_recoveries(result);
  writer_.attribute("device", result.device);
  writer_.attribute("damage", name_of(result.damage));
  writer_.attribute("fingerprint", hex(result.final_state.fingerprint));
  writer_.text("summary", to_json(config_, result));
  writer_.commit();
  if (journal_ && !(result.stop && result.stop->prepared)) journal_->remove();
}

}  // namespace ringfault
