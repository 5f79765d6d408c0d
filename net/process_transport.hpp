#pragma once

#include <vector>

#include "ringfault/core/placement.hpp"
#include "ringfault/net/process_group.hpp"
#include "ringfault/net/transport.hpp"

namespace ringfault {

// For a job with one process per GPU, spares included: process p hosts the GPU on which rank p
// would start. The group carries the messages, so a GPU's go through host memory.
class ProcessTransport : public Transport {
 public:
  ProcessTransport(ProcessGroup& group, ClusterShape cluster) : group_(group), cluster_(cluster) {}

  bool hosts(Gpu gpu) const final { return process_of(gpu) == group_.index(); }
  void exchange(std::span<const Message> messages, FunctionRef<void(int)> arrived) final;
  void all_gather(std::span<std::byte> rows, std::span<const Gpu> owners) final;
  void send(std::span<std::byte> bytes, Gpu from, Gpu to) final;

 protected:
  // This process's part in an exchange. A side that it has no part in is kNobody, and empty.
  struct Handover {
    int to = ProcessGroup::kNobody, from = ProcessGroup::kNobody;
    Tensor sent, received;
  };

  ProcessGroup& group() const { return group_; }
  int process_of(Gpu gpu) const {
    return gpu.node * cluster_.gpus_per_node + gpu.local_index % cluster_.gpus_per_node;
  }
  // 0, or which guest of its process it is. See Placement::double_up.
  int seat_of(Gpu gpu) const { return gpu.local_index / cluster_.gpus_per_node; }

 private:
  void exchange_some(std::span<const Message> messages, FunctionRef<bool(int)> wanted,
                     FunctionRef<void(int)> arrived);
  virtual void carry(Device& device, const Handover& handover);

  ProcessGroup& group_;
  ClusterShape cluster_;
  // They only grow, so after the first step nothing is allocated.
  std::vector<std::byte> outgoing_, incoming_;
};

}  // namespace ringfault
