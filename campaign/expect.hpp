#pragma once

#include <functional>

#include "ringfault/campaign/run_result.hpp"

namespace ringfault {

// The [expect] table, which makes a scenario a test.
class Expect {
 public:
  Expect(const Table& root, ClusterShape cluster);

  std::vector<Expectation> compare(const RunResult& result) const;

 private:
  struct Claim {
    std::string key;
    std::string expected;
    std::function<std::string(const RunResult&)> actual;
  };

  std::vector<Claim> claims_;
};

}  // namespace ringfault
