#include "ringfault/net/sockets/socket_group.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <thread>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

using HandshakePurpose = Handshake::Purpose;

// A roll call takes a socket for each process.
void allow_many_sockets() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

// Under Kubernetes a pod's name is often known only some time after it has started.
SocketAddress find_leader(const Rendezvous& rendezvous, Duration deadline) {
  for (const Stopwatch watch;; std::this_thread::sleep_for(Duration(1))) {
    try {
      return resolve_host(rendezvous.host, rendezvous.port);
    } catch (const RunError&) {
      if (watch.elapsed() > deadline) throw;
    }
  }
}

}  // namespace

SocketGroup::SocketGroup(Rendezvous rendezvous, Duration deadline)
    : ProcessGroup(deadline),
      rendezvous_(std::move(rendezvous)),
      leader_(find_leader(rendezvous_, deadline)),
      addresses_(rendezvous_.size) {
  allow_many_sockets();
  // Debian gives a host's own name a loopback address, so the name decides and not the address.
  const bool local = rendezvous_.host == "localhost" || rendezvous_.host == "::1" ||
                     rendezvous_.host.starts_with("127.");
  SocketAddress own = local ? leader_ : SocketAddress(leader_.protocol(), leader_.port());
  if (rendezvous_.index != 0) own.port(0);
  listener_.listen(own);
  addresses_[0] = leader_;
  if (rendezvous_.index == 0) {
    await_the_others();
  } else {
    report_to_leader();
  }
  broadcast(std::as_writable_bytes(std::span(addresses_)), 0);
}

void SocketGroup::await_the_others() {
  const auto missing = [](const SocketAddress& address) { return address.port() == 0; };
  if (poll_for(deadline(), [&] { return std::ranges::none_of(addresses_, missing); })) return;
  std::vector<std::string> absent;
  for (int process = 0; process < size(); ++process) {
    if (missing(addresses_[process])) absent.push_back(describe(process));
  }
  end_job(fmt::format("{} did not join the job within cluster.timeout, {}", listed(absent),
                      format_duration(deadline())));
}

void SocketGroup::report_to_leader() {
  constexpr Duration kRetry{0.05};
  for (const Stopwatch watch; watch.elapsed() < deadline();) {
    PendingConnection report = call(0, HandshakePurpose::join);
    poll_for(deadline() - watch.elapsed(), [&] { return report.send_handshake(); });
    if (report.answered) return;
    poll_for(kRetry, [] { return false; });
  }
  throw RunError(fmt::format("process 0 did not answer at {}, port {}, within cluster.timeout, {}",
                             rendezvous_.host, leader_.port(), format_duration(deadline())));
}

PendingConnection SocketGroup::call(int process, HandshakePurpose purpose) const {
  // The leader saw the addresses, so a loopback one means the leader's host.
  const SocketAddress& seen = addresses_[process];
  const SocketAddress address =
      seen.address().is_loopback() ? SocketAddress(leader_.address(), seen.port()) : seen;
  return {address.port() == 0 ? Socket() : Socket::connect(address),
          {rendezvous_.job, purpose, index(), listener_.port()}};
}

void SocketGroup::answer_roll_calls() {
  for (Socket socket; (socket = listener_.accept()).is_open();) {
    callers_.push_back({std::move(socket)});
  }
  for (PendingConnection& caller : callers_) {
    if (caller.receive_handshake()) take(caller);
  }
  std::erase_if(callers_, [](const PendingConnection& caller) { return !caller.socket.is_open(); });
  // The wait may be for NCCL, which need not notice that a process has died.
  for (auto& [process, socket] : incoming_) {
    if (watch_lines_ && socket.has_ended()) lose(process);
  }
}

void SocketGroup::take(PendingConnection& caller) {
  PendingConnection taken{std::exchange(caller.socket, {}), caller.handshake};
  Handshake& handshake = taken.handshake;
  if (handshake.job != rendezvous_.job || handshake.from < 0 || handshake.from >= size()) return;
  taken.answer();
  if (handshake.purpose == HandshakePurpose::join) {
    addresses_[handshake.from] = {taken.socket.peer(), static_cast<std::uint16_t>(handshake.port)};
  } else if (handshake.purpose == HandshakePurpose::data) {
    incoming_[handshake.from] = std::move(taken.socket);
  } else if (handshake.purpose == HandshakePurpose::end_job && !std::exchange(ending_, true)) {
    handshake.message.back() = '\0';
    throw RunError(handshake.message.data());
  }
}

std::vector<bool> SocketGroup::call_everyone(HandshakePurpose purpose, const std::string& message) {
  std::vector<PendingConnection> calls;
  for (int process = 0; process < size(); ++process) {
    Handshake& handshake = calls.emplace_back(call(process, purpose)).handshake;
    message.copy(handshake.message.data(), handshake.message.size() - 1);
  }
  poll_for(kRollCallTime, [&] {
    return std::ranges::count_if(calls, &PendingConnection::send_handshake) == size();
  });
  std::vector<bool> answered(size());
  for (int process = 0; process < size(); ++process) answered[process] = calls[process].answered;
  return answered;
}

std::vector<bool> SocketGroup::call_roll() {
  // Until the leader has sent the addresses, it alone can tell who is missing.
  if (addresses_[index()].port() == 0) {
    poll_for(deadline(), [] { return false; });
    throw RunError("process 0 did not start the job within cluster.timeout");
  }
  return call_everyone(HandshakePurpose::roll_call);
}

void SocketGroup::tell_others(const std::string& message) {
  ending_ = true;
  watch_lines_ = false;
  call_everyone(HandshakePurpose::end_job, message);
}

// It may have left because another told it to, and then that message is on its way here too.
void SocketGroup::lose(int process) {
  watch_lines_ = false;
  poll_for(kRollCallTime / 2, [] { return false; });
  end_job(describe(process) + " has ended, or its connection broke");
}

bool SocketGroup::send_some(int to, std::span<const std::byte>& rest) {
  if (to == kNobody || rest.empty()) return true;
  if (!outgoing_.contains(to)) outgoing_.emplace(to, call(to, HandshakePurpose::data));
  PendingConnection& line = outgoing_.at(to);
  if (line.send_handshake()) rest = rest.subspan(line.socket.send(rest));
  if (!line.socket.is_open()) lose(to);
  return rest.empty();
}

bool SocketGroup::receive_some(int from, std::span<std::byte>& rest) {
  if (from == kNobody || rest.empty()) return true;
  const auto line = incoming_.find(from);
  if (line == incoming_.end()) return false;
  rest = rest.subspan(line->second.receive(rest));
  if (!line->second.is_open()) lose(from);
  return rest.empty();
}

void SocketGroup::send_and_receive(int to, std::span<const std::byte> sent, int from,
                                   std::span<std::byte> received) {
  wait_until([&] {
    const bool all_sent = send_some(to, sent);
    return receive_some(from, received) && all_sent;
  });
}

// Bruck's way: row i comes from i processes back, and each round doubles the rows.
void SocketGroup::all_gather(std::span<const std::byte> own, std::span<std::byte> all) {
  const std::size_t row = own.size();
  gathered_.resize(all.size());
  const std::span rows(gathered_);
  std::ranges::copy(own, rows.begin());
  for (int distance = 1; distance < size(); distance *= 2) {
    const std::size_t bytes = row * std::min(distance, size() - distance);
    send_and_receive((index() + distance) % size(), rows.first(bytes),
                     (index() - distance + size()) % size(), rows.subspan(row * distance, bytes));
  }
  for (int back = 0; back < size(); ++back) {
    std::ranges::copy(rows.subspan(row * back, row),
                      all.subspan(row * ((index() - back + size()) % size())).begin());
  }
}

void SocketGroup::broadcast(std::span<std::byte> bytes, int from) {
  const int place = (index() - from + size()) % size();
  for (int distance = 1; distance < size(); distance *= 2) {
    if (place >= distance && place < 2 * distance) {
      send_and_receive(kNobody, {}, (index() - distance + size()) % size(), bytes);
    } else if (place < distance && place + distance < size()) {
      send_and_receive((index() + distance) % size(), bytes, kNobody, {});
    }
  }
}

void SocketGroup::finish() {
  watch_lines_ = false;
  gather_texts("");
}

}  // namespace ringfault
