#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ringfault/link/readers/names.hpp"

namespace ringfault::readers {

// How a trainer prints a step. Both texts hold patterns, one in each line.
struct StepPatterns {
  std::string name;
  // The first pattern starts a record. The others may match in the same line.
  std::string line;
  // These may match in any line up to the next record.
  std::string below;
  // The trainer runs under others too, and then their lines count and not its own.
  bool is_fallback = false;
  // The user wrote the patterns, and is told of the lines that they nearly match.
  bool is_own = false;
};

// The user's own names of counters, and patterns of steps.
class OwnNames {
 public:
  // Throws InputError.
  static OwnNames load(const std::filesystem::path& path);

  // The user's meaning of the key, or else the known one. The result lasts as long as this object.
  std::optional<MetricInfo> metric_of(std::string_view key) const;
  bool has(std::string_view key) const { return meanings_.contains(key); }
  // Whether the user says that the counter tells nothing about the link.
  bool ignores(std::string_view key) const { return has(key) && !metric_of(key); }
  const std::vector<StepPatterns>& steps() const { return steps_; }

 private:
  std::map<std::string, std::optional<MetricInfo>, std::less<>> meanings_;
  std::vector<StepPatterns> steps_;
};

}  // namespace ringfault::readers
