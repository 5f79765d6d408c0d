#pragma once

#include <set>
#include <utility>

#include "ringfault/link/watch/sampler.hpp"

namespace ringfault::watch {

// Writes the samples of one file as CSV, with the tools' own names and units.
class Rows {
 public:
  explicit Rows(std::string host) : host_(std::move(host)) {}

  // With a header in front, the first time and whenever a sample has a new column.
  std::string of(const std::vector<PortSample>& samples);

 private:
  std::string host_;
  std::set<std::string> columns_;
};

}  // namespace ringfault::watch
