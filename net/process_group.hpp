#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault {

// The processes of a job, and the host memory that they pass to each other. A call that waits past
// the deadline is a RunError that names the processes which held it up.
class ProcessGroup {
 public:
  static constexpr int kNobody = -1;

  // Names a process in messages.
  using Describe = std::function<std::string(int process)>;

  explicit ProcessGroup(Duration deadline);
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  virtual ~ProcessGroup() = default;

  virtual int size() const = 0;
  virtual int index() const = 0;
  // The library and its version.
  virtual std::string description() const = 0;
  void describe_with(Describe describe) { describe_ = std::move(describe); }
  // Called again and again during a long wait, which it may end by throwing.
  void while_waiting(std::function<void()> action) { while_waiting_ = std::move(action); }
  Duration deadline() const { return deadline_; }

  virtual void all_gather(std::span<const std::byte> own, std::span<std::byte> all) = 0;
  virtual void broadcast(std::span<std::byte> bytes, int from) = 0;
  // Either side may be kNobody.
  virtual void send_and_receive(int to, std::span<const std::byte> sent, int from,
                                std::span<std::byte> received) = 0;
  // By process. A text is cut at 255 bytes.
  std::vector<std::string> gather_texts(const std::string& own);

  // Polls for something that depends on other processes, and answers their roll calls meanwhile.
  void wait_until(FunctionRef<bool()> done);
  // For when something has broken: calls the roll, and throws a RunError that names the absent.
  [[noreturn]] void give_up(const std::string& cause, const std::string& if_all_answer = "");

  // Ends the job in order. A process that exits without it makes the others end with an error.
  virtual void finish() = 0;

 protected:
  static constexpr Duration kRollCallTime{2};

  std::string describe(int process) const { return describe_(process); }
  // Polls until done or for that long, and tells which.
  bool poll_for(Duration time, FunctionRef<bool()> done);
  [[noreturn]] void end_job(const std::string& message);

 private:
  virtual void answer_roll_calls() = 0;
  // By process: who answers within kRollCallTime.
  virtual std::vector<bool> call_roll() = 0;
  // For a launcher that leaves the other processes running when one fails.
  virtual void tell_others(const std::string& /*message*/) {}

  Duration deadline_;
  Describe describe_;
  std::function<void()> while_waiting_ = [] {};
};

// Null unless mpirun, srun or torchrun started this process as one of several.
std::unique_ptr<ProcessGroup> join_launched_job(Duration deadline);

}  // namespace ringfault
