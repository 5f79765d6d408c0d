#pragma once

#include <string>
#include <vector>

#include "ringfault/detect/monitor.hpp"

namespace ringfault {

// The `last_clean` rule: the steps since a check last came out clean are the suspect ones.
class SuspectWindow {
 public:
  explicit SuspectWindow(const std::vector<CheckConfig>& checks);

  // For a step that ended without an alarm.
  void record_clean(Step step, const Monitor& monitor);
  // A clean result from steps that were thrown away says nothing about their repetition.
  void roll_back(Step checkpoint);

  Step last_clean(const std::string& check) const;
  // Of every check: where an alarm could send the run back to.
  const std::vector<Step>& last_clean() const { return last_clean_; }

  void restore(std::vector<Step> last_clean) { last_clean_ = std::move(last_clean); }

 private:
  const std::vector<CheckConfig>& checks_;
  std::vector<Step> last_clean_;
};

}  // namespace ringfault
