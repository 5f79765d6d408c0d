#pragma once

#include <functional>

#include "ringfault/core/scenario/bounds.hpp"
#include "ringfault/run/run_result.hpp"
#include "ringfault/run/symptoms/measures.hpp"

namespace ringfault {

// The [expect] table, which makes a scenario a test, and what [control] expects.
class Expect {
 public:
  Expect(const Table& root, ClusterShape cluster, const Layout* layout = nullptr);

  // The control's keys start with "control.".
  std::vector<Expectation> compare(const RunResult& result) const;
  // Each measure that either table names.
  std::vector<Symptom> symptoms(const RunResult& result) const;
  bool needs_watcher() const;

 private:
  struct Claim {
    std::string key;
    std::string expected;
    std::function<std::string(const RunResult&)> actual;
  };
  struct Bound {
    const Measure* measure;
    Bounds bounds;
    bool of_control;
  };

  void read_claims(const Table& table, ClusterShape cluster, const Layout* layout);

  std::vector<Claim> claims_;
  std::vector<Bound> bounds_;
};

}  // namespace ringfault
