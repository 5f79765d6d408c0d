#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "ringfault/cli/commands.hpp"
#include "ringfault/kernels/selftest/expected_gpus.hpp"

namespace ringfault::cli {

// What a selftest had to cover, and what it covered.
struct SelftestCoverage {
  int gpus_on_machine = 0, gpus_tested = 0;
  selftest::ExpectedGpus expected;
  // The libraries whose tests did not run: those that did not load, and those that --without names.
  std::vector<std::string> missing, left_out;
};

// Prints each line of the table as it is known, and collects the same as JSON.
class SelftestReport {
 public:
  using Json = nlohmann::ordered_json;

  explicit SelftestReport(bool as_json);

  void say(const std::string& line) const;
  void row(const std::string& test, bool passed, const std::string& detail);
  // A test that failed without a result.
  void error(const std::string& test, const std::string& cause);
  void skip(const std::string& part, const std::string& cause);

  int failures() const { return failures_; }
  Json& json() { return json_; }

  // Prints the verdict.
  ExitStatus finish(const SelftestCoverage& coverage);

 private:
  bool as_json_;
  int failures_ = 0;
  Json json_;
};

}  // namespace ringfault::cli
