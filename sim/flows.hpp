#pragma once

#include <array>
#include <cstdint>
#include <vector>

// What an engine is asked. A *phase* is some rings of equal length that start together. Each *hop*
// of a ring sends one chunk in each *ring step*, once it has sent the last and received the last.
namespace ringfault::sim {

struct Route {
  static constexpr int kNone = -1;

  double latency = 0;
  // Into Flows::capacities; the unused ones come last.
  std::array<int, 4> resources{kNone, kNone, kNone, kNone};
};

// One phase, in seconds and bytes.
struct Flows {
  int ring_length = 0;
  std::int64_t ring_steps = 0;
  // By hop: ring after ring, each in its order.
  std::vector<Route> routes;
  // In chunks a second. Flows that meet on a resource share it fairly.
  std::vector<double> capacities;
};

// One chunk that takes longer.
struct Stall {
  int hop = 0;
  std::int64_t ring_step = 0;
  double seconds = 0;
};

}  // namespace ringfault::sim
