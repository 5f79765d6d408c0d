#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Prometheus's text format, as exporters serve it.
namespace ringfault::prometheus {

using Labels = std::map<std::string, std::string, std::less<>>;

struct Sample {
  std::string name;
  Labels labels;
  // May be NaN or infinite.
  double value = 0;
  // As written: milliseconds since 1970, or seconds in OpenMetrics.
  std::optional<double> timestamp;

  // Empty if it has none, which Prometheus takes for the same.
  std::string label(std::string_view key) const;
};

// Comments and empty lines are passed over. Any other line that is no sample is an InputError that
// names `origin` and the line.
std::vector<Sample> parse(std::string_view text, const std::string& origin);

// The line of a sample without a timestamp, with its end. A label may hold any bytes.
std::string line_of(std::string_view name, const Labels& labels, double value);

}  // namespace ringfault::prometheus
