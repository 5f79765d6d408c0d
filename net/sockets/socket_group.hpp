#pragma once

#include <map>

#include "ringfault/net/launcher.hpp"
#include "ringfault/net/process_group.hpp"
#include "ringfault/net/sockets/handshake.hpp"

namespace ringfault {

// A job without MPI. Each process listens, and tells process 0 where. A sender connects when it
// first has to, and collectives take log2(size) rounds, so a process keeps few connections.
class SocketGroup final : public ProcessGroup {
 public:
  SocketGroup(Rendezvous rendezvous, Duration deadline);

  int size() const override { return rendezvous_.size; }
  int index() const override { return rendezvous_.index; }
  std::string description() const override { return "TCP, started by " + rendezvous_.launcher; }

  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override;
  void broadcast(std::span<std::byte> bytes, int from) override;
  void send_and_receive(int to, std::span<const std::byte> sent, int from,
                        std::span<std::byte> received) override;
  void finish() override;

 private:
  void await_the_others();
  void report_to_leader();
  PendingConnection call(int process, Handshake::Purpose purpose) const;
  std::vector<bool> call_everyone(Handshake::Purpose purpose, const std::string& message = "");
  void take(PendingConnection& caller);
  bool send_some(int to, std::span<const std::byte>& rest);
  bool receive_some(int from, std::span<std::byte>& rest);
  [[noreturn]] void lose(int process);

  void answer_roll_calls() override;
  std::vector<bool> call_roll() override;
  void tell_others(const std::string& message) override;

  Rendezvous rendezvous_;
  SocketAddress leader_;
  Listener listener_;
  // By process. The port is 0 where it is not known yet.
  std::vector<SocketAddress> addresses_;
  std::vector<PendingConnection> callers_;
  std::map<int, PendingConnection> outgoing_;
  std::map<int, Socket> incoming_;
  std::vector<std::byte> gathered_;
  bool watch_lines_ = true;
  bool ending_ = false;
};

}  // namespace ringfault
