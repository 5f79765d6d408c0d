#pragma once

#include <algorithm>
#include <vector>

#include "ringfault/core/placement.hpp"
#include "ringfault/net/transport.hpp"

namespace ringfault {

// Adds up what each process has counted. Every process calls it, the idle and cordoned ones too.
template <class Counts>
Counts sum_over_processes(const Counts& own, ClusterShape cluster, Transport& transport) {
  std::vector<Gpu> gpus(cluster.gpus());
  for (int i = 0; i < cluster.gpus(); ++i) gpus[i] = cluster.first_gpu_of(i);
  std::vector<Counts> rows(gpus.size());
  const auto hosted = [&](Gpu gpu) { return transport.hosts(gpu); };
  rows[std::find_if(gpus.begin(), gpus.end(), hosted) - gpus.begin()] = own;
  transport.all_gather(std::as_writable_bytes(std::span(rows)), gpus);
  Counts total;
  for (const Counts& row : rows) total.add(row);
  return total;
}

}  // namespace ringfault
