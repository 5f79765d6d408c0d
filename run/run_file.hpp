#pragma once

#include <map>

#include "ringfault/results/hdf5.hpp"
#include "ringfault/run/resume/step_journal.hpp"
#include "ringfault/run/run_config.hpp"

namespace ringfault {

// A run's results file, laid out as docs/output.md says. The series go to disk as the run goes.
class RunFile final : public RunObserver {
 public:
  RunFile(const std::filesystem::path& path, Overwrite overwrite, const RunConfig& config);

  void on_step(const StepRecord& record) override;
  void before_checkpoint(const StepRecord& record) override;
  void on_resume(const RunResult& so_far) override;
  // False if a resumed run's earlier steps could not all be found.
  bool has_all_steps() const { return has_all_steps_; }
  void commit(const RunResult& result);

 private:
  std::vector<double> row_of(const StepRecord& record) const;
  void add_row(std::span<const double> row);
  void flush_series();
  void write_injections(const RunResult& result);
  void write_alarms_and_recoveries(const RunResult& result);

  const RunConfig& config_;
  Hdf5Writer writer_;
  // Only for a run that could be resumed.
  std::optional<StepJournal> journal_;
  bool has_all_steps_ = true;
  // The rows not yet written, by dataset.
  std::map<std::string, std::vector<std::int64_t>> integers_;
  std::map<std::string, std::vector<double>> reals_, reals_by_rank_;
};

}  // namespace ringfault
