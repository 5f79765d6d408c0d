#pragma once

#include <vector>

#include "ringfault/net/placement.hpp"
#include "ringfault/net/process_group.hpp"
#include "ringfault/net/transport.hpp"

namespace ringfault {

// For a job with one process per GPU, spares included: process p hosts the GPU on which rank p
// would start. Messages go through host memory.
class ProcessTransport final : public Transport {
 public:
  ProcessTransport(ProcessGroup& group, ClusterShape cluster) : group_(group), cluster_(cluster) {}

  bool hosts(Gpu gpu) const override { return process_of(gpu) == group_.index(); }
  void exchange(std::span<const Message> messages, FunctionRef<void(int)> arrived) override;
  void share(std::span<std::byte> rows, std::span<const Gpu> owners) override;

 private:
  int process_of(Gpu gpu) const { return gpu.node * cluster_.gpus_per_node + gpu.local_index; }

  ProcessGroup& group_;
  ClusterShape cluster_;
  // They only grow, so after the first step nothing is allocated.
  std::vector<std::byte> outgoing_, incoming_;
};

}  // namespace ringfault
