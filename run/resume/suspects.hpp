#pragma once

#include "ringfault/run/run.hpp"

namespace ringfault {

// A machine that was blamed, and must not come back into the job.
struct SuspectMachine {
  std::string name;
  Node node = 0;
  Step step = 0;
  std::string node_name;
};

// The job's machines, by the names of RunOptions::machines. Without those it knows none.
class Machines {
 public:
  Machines(ClusterShape cluster, const RunOptions& options)
      : cluster_(cluster), names_(options.machines), node_names_(options.node_names) {}

  std::vector<SuspectMachine> of(const std::vector<Node>& nodes, Step step) const;
  // Those that can be told from the job's others, or must be replaced anyway.
  std::vector<SuspectMachine> blamed_in(const Rollback& rollback) const;

  // By several nodes, as in a job that only plays a cluster.
  bool is_shared(const std::string& name) const;
  // Whether there are some, and none is its node any more.
  bool have_left(const std::vector<SuspectMachine>& suspects) const;
  // A RunError if one of them works in the job, or is a spare.
  void refuse(const std::vector<SuspectMachine>& suspects, const Placement& placement) const;

 private:
  std::size_t process_of(Gpu gpu) const;
  const std::string& name_of(Gpu gpu) const { return names_.at(process_of(gpu)); }

  ClusterShape cluster_;
  const std::vector<std::string>& names_;
  const std::vector<std::string>& node_names_;
};

// A RunError unless those nodes' devices give the reference's results. Every process calls it.
void selftest_nodes(const std::vector<Node>& nodes, const Trainer& trainer);

}  // namespace ringfault
