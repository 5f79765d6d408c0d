#pragma once

#include <string>
#include <vector>

#include "ringfault/results/hdf5.hpp"
#include "ringfault/sim/sim_json.hpp"

namespace ringfault::sim {

// A row for each point: its swept values, its results, and each check's. A result's JSON has the
// swept values in `sweep`.
class PointTable {
 public:
  explicit PointTable(const std::vector<Json>& points);

  std::string csv() const;
  void write(Hdf5Writer& writer) const;

 private:
  struct Column {
    std::string name;
    // Null where a point has no such value.
    std::vector<Json> values;
  };

  void put(std::size_t row, const std::string& name, const Json& value);

  std::size_t rows_;
  std::vector<Column> columns_;
};

// The file of --out. With one point it also has the time of each simulated step.
class SimFile final : public SimObserver {
 public:
  SimFile(const std::filesystem::path& path, Overwrite overwrite);

  void on_step(Step step, Duration time, PortTally& ports) override;
  void commit(const std::vector<std::string>& scenarios, const PointTable& points,
              const Json& summary);

 private:
  void flush();

  Hdf5Writer writer_;
  std::vector<std::int64_t> steps_;
  std::vector<double> seconds_;
};

}  // namespace ringfault::sim
