#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "ringfault/core/units.hpp"

namespace ringfault {

// The processes of a job, and the host memory that they pass to each other. A call that waits past
// the deadline is a RunError that names the processes which held it up.
class ProcessGroup {
 public:
  static constexpr int kNobody = -1;

  // Names a process in messages.
  using Describe = std::function<std::string(int process)>;

  ProcessGroup() = default;
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  virtual ~ProcessGroup() = default;

  virtual int size() const = 0;
  virtual int index() const = 0;
  // The library and its version.
  virtual std::string description() const = 0;
  virtual void describe_with(Describe describe) = 0;

  virtual void all_gather(std::span<const std::byte> own, std::span<std::byte> all) = 0;
  virtual void broadcast(std::span<std::byte> bytes, int from) = 0;
  // Either side may be kNobody.
  virtual void send_and_receive(int to, std::span<const std::byte> sent, int from,
                                std::span<std::byte> received) = 0;

  // Ends the job in order. A process that exits without it makes the launcher end the others.
  virtual void finish() = 0;
};

// Null unless mpirun or srun started this process as one of several.
std::unique_ptr<ProcessGroup> join_launched_job(Duration deadline);

}  // namespace ringfault
