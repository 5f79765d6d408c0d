#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ringfault/core/units.hpp"

namespace ringfault::sim {

// One run of nccl-tests' all_reduce_perf.
struct AllReduceTable {
  // Out of place.
  struct Row {
    double bytes = 0;
    Duration time{0};
  };

  // `ranks` is for a file whose "Rank" lines were cut off. Throws InputError.
  static AllReduceTable read(const std::filesystem::path& path, std::optional<int> ranks);

  std::string name;
  int ranks = 0;
  // 0 and empty if the file does not say.
  int nodes = 0;
  std::string gpu;
  // By size.
  std::vector<Row> rows;
  // The first sign that the all-reduce gave wrong values, with its place; empty without one.
  std::string corruption;
};

}  // namespace ringfault::sim
