#pragma once

#include <map>
#include <mutex>

#include "ringfault/inject/nccl/injection_log.hpp"
#include "ringfault/inject/nccl/send_queue.hpp"
#include "ringfault/net/nccl/fault_plugin.hpp"

namespace ringfault::nccl {

// The sending side of one process that has a fault file. Any thread may call it.
class Sender {
 public:
  // Throws InputError for a bad file.
  explicit Sender(const std::string& path);

  // False if no fault can strike what this process sends.
  bool has_faults() const;
  bool reads_messages() const { return reads_messages_; }
  // Prints which entries this process has. `transport` describes what carries its messages.
  void announce(const std::string& transport) const;

  // These three stand for the functions of `net` that have the same names.
  Result isend(const Net& net, void* connection, int tag, SendQueue::Send send, void** request);
  static Result test(const Net& net, void* request, int* done, int* sizes);
  Result close_send(const Net& net, void* connection);

  // Stops all faults for good if `end` is set.
  FaultPluginTally tally(bool end);
  // Prints how often each entry fired.
  void summarize();

 private:
  std::string path_;
  Document file_;
  // As the launcher gives them. Without a launcher, each message's tag serves as its rank.
  std::optional<Rank> rank_;
  std::optional<int> ranks_;
  bool reads_messages_ = false;

  std::mutex mutex_;
  InjectionLog log_;
  std::map<Rank, RankFaults> faults_;
  // By connection and tag. Ranks that share a connection must not wait for each other.
  std::map<std::pair<void*, int>, SendQueue> queues_;
  FaultPluginTally tally_{.processes = 1};
  bool ended_ = false;
};

}  // namespace ringfault::nccl
