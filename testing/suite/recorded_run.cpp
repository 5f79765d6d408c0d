#include "ringfault/testing/suite/recorded_run.hpp"

#include <cstdlib>

#include "ringfault/core/error.hpp"
#include "ringfault/sim/recording.hpp"

namespace ringfault {
namespace {

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "ringfault-XXXXXX") {
    if (::mkdtemp(path_.data()) == nullptr) throw RunError(system_failure(path_, "create"));
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::filesystem::path file(const char* name) const { return std::filesystem::path(path_) / name; }

 private:
  std::string path_;
};

class LateSteps final : public sim::SimObserver {
 public:
  LateSteps(Step steps, FunctionRef<void()> after_step)
      : after_step_(after_step), count_((steps + 3) / 4), first_(steps - count_ + 1) {}

  void on_step(Step step, Duration time, sim::PortTally& /*ports*/) override {
    after_step_();
    if (step >= first_) sum_ += time;
  }
  Duration mean() const { return sum_ / static_cast<double>(count_); }

 private:
  FunctionRef<void()> after_step_;
  Step count_, first_;
  Duration sum_{0};
};

}  // namespace

RecordedRun::RecordedRun(const sim::SimConfig& config, FunctionRef<void()> after_step) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.file("recording");
  sim::Simulation simulation(config, true);
  sim::Recording recording(path, Overwrite::refuse, config);
  LateSteps late(config.steps, after_step);
  result = simulation.run({&recording, &late});
  recording.commit();
  late_step = late.mean();
  evidence = readers::read({path});
  if (!evidence.unread.empty())
    throw RunError("the recording could not be read back: " + evidence.unread.front().cause);
  for (readers::Run& run : evidence.runs) run.name = "recording";
  for (readers::ReadFile& file : evidence.read) file.name = "recording";
}

}  // namespace ringfault
