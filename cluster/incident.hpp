#pragma once

#include <set>

#include "ringfault/cluster/dcgm.hpp"

namespace ringfault::cluster {

// Makes incidents of alarms, with the readings of dcgm-exporter.
class DcgmSource {
 public:
  // As for DcgmMetrics, but "{node}" stands for a blamed node's name. It may be empty.
  explicit DcgmSource(std::string source) : source_(std::move(source)) {}

  // The alarm's JSON with the readings of each of its GPUs. A source that fails leaves them null,
  // and its error beside them.
  Json join(Json alarm);

  const std::set<std::string>& errors() const { return errors_; }

 private:
  struct Scrape {
    double time = 0;
    DcgmMetrics metrics;
    std::string error;
  };

  const Scrape& scrape_for(const std::string& node);

  std::string source_;
  std::map<std::string, Scrape> scrapes_;
  std::set<std::string> errors_;
};

}  // namespace ringfault::cluster
