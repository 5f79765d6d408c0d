#pragma once

#include <filesystem>
#include <ostream>
#include <string>
#include <vector>

#include "ringfault/core/plugin.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/run/run_result.hpp"

// Scenarios from C++. With add_check(), a scenario can name a check of the caller's own.
namespace ringfault {

// What one check caught of the faults at one site that changed something.
struct Coverage {
  std::int64_t trials = 0, detected = 0;
  // Wilson's 95% interval.
  double at_least = 0, at_most = 1;
  std::int64_t blamed_right = 0, blamed_wrong = 0;
};

class CampaignScores {
 public:
  explicit CampaignScores(std::string json) : json_(std::move(json)) {}

  // These throw InputError for what the campaign did not score.
  Coverage coverage(const std::string& check, const std::string& site) const;
  std::int64_t false_alarms(const std::string& check) const;
  // As `ringfault campaign --json` prints it.
  const std::string& json() const { return json_; }

 private:
  std::string json_;
};

// Bad input is an InputError, and a job that cannot run a RunError.
class Scenario {
 public:
  static Scenario load(const std::filesystem::path& path) { return {text_of(path), path}; }
  static Scenario parse(std::string toml) { return {std::move(toml), "scenario"}; }

  // A copy with one key changed, as by --set.
  [[nodiscard]] Scenario with(const std::string& assignment) const;

  // 0 threads are all cores. The result is the same with any number.
  RunResult run(int threads = 0) const;
  // Its [campaign]. A results file, for `thresholds` and `report`, replaces any at that path.
  CampaignScores campaign(const std::filesystem::path& results = {}, int threads = 0) const;

 private:
  // Inline, since only the caller's build knows where ringfault is installed.
  Scenario(std::string text, std::filesystem::path path)
      : text_(std::move(text)), path_(std::move(path)) {
    static const bool once = (set_plugin_folder(RINGFAULT_PLUGIN_FOLDER), true);
    static_cast<void>(once);
  }
  static std::string text_of(const std::filesystem::path& path);

  std::string text_;
  std::filesystem::path path_;
  std::vector<std::string> changes_;
};

// The first injection and alarms, the lost nodes and the damage.
std::ostream& operator<<(std::ostream& out, const RunResult& result);

}  // namespace ringfault
