#include "ringfault/inject/nccl/sender.hpp"

#include <fmt/core.h>

#include <array>
#include <charconv>

#include "ringfault/core/error.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::nccl {
namespace {

// NCCL tests the requests of sends, receives and flushes with one function. No address in user
// space has this bit, so it marks those requests that are sends in one of our queues.
constexpr std::uintptr_t kQueuedBit = std::uintptr_t{1} << 62U;

struct RankVariables {
  const char *rank, *size;
};

// Innermost first: torchrun and mpirun are often started by srun.
constexpr std::array<RankVariables, 5> kRankVariables{
    {{"RINGFAULT_RANK", ""},
     {"RANK", "WORLD_SIZE"},
     {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
     {"PMI_RANK", "PMI_SIZE"},
     {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}};

std::optional<int> number_in(const char* variable) {
  const std::optional<std::string> text = environment(variable);
  if (!text) return std::nullopt;
  int number = -1;
  const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), number);
  if (number >= 0 && *end == '\0') return number;
  throw InputError(fmt::format("{} must be a whole number, not '{}'", variable, printable(*text)));
}

Duration steady_time() {
  return std::chrono::steady_clock::now().time_since_epoch();
}

}  // namespace

Sender::Sender(const std::string& path) : path_(path), file_(Document::load(path)) {
  for (const auto& [rank, size] : kRankVariables) {
    if (!environment(rank)) continue;
    // The only process of a launcher holds several ranks itself, or starts them. A batch script
    // has Slurm's rank and no size.
    const std::optional<int> ranks = number_in(size);
    if (ranks == 1 || (!ranks && std::string_view(rank) == "SLURM_PROCID")) continue;
    rank_ = number_in(rank);
    ranks_ = ranks;
    break;
  }
  RankFaults own(file_, rank_.value_or(0), ranks_);
  reads_messages_ = own.reads_messages();
  if (rank_.value_or(0) == 0) {
    for (const std::string& note : own.notes()) print_message(fmt::format("{}: {}", path, note));
  }
  if (rank_) faults_.emplace(*rank_, std::move(own));
}

bool Sender::has_faults() const {
  return !rank_ || !faults_.at(*rank_).entries().empty();
}

void Sender::announce(const std::string& transport) const {
  if (!rank_) {
    print_message(fmt::format(
        "{} is armed over {}. No launcher has given this process a rank, so a message's rank is "
        "its sender's in its communicator; RINGFAULT_RANK sets one",
        path_, transport));
    return;
  }
  std::vector<std::string> names;
  for (const RankFaults::Entry& entry : faults_.at(*rank_).entries()) names.push_back(entry.name);
  if (names.empty() && *rank_ != 0) return;
  print_message(fmt::format("rank {} has {} of {}, and sends over {}", *rank_,
                            names.empty() ? "no entry" : listed(names), path_, transport));
}

Result Sender::isend(const Net& net, void* connection, int tag, SendQueue::Send send,
                     void** request) {
  std::unique_lock lock(mutex_);
  const Rank rank = rank_.value_or(tag);
  RankFaults& faults = faults_.try_emplace(rank, file_, rank, ranks_).first->second;
  if (!ended_) {
    send.delay = faults.inject(send.bytes, steady_time(),
                               [&](const auto& entry, const auto& message, const auto& injection) {
                                 ++tally_.injections;
                                 tally_.changed += injection.changed;
                                 log_.add(rank, entry, message, injection);
                               });
  }
  SendQueue& queue =
      queues_.try_emplace({connection, tag}, net, connection, tag, steady_time).first->second;
  lock.unlock();
  SendQueue::Send* added = nullptr;
  const Result result = queue.add(send, &added);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  *request = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(added) | kQueuedBit);
  return result;
}

Result Sender::test(const Net& net, void* request, int* done, int* sizes) {
  const auto bits = reinterpret_cast<std::uintptr_t>(request);
  if (bits >> 62U != 1) return net.test(request, done, sizes);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* send = reinterpret_cast<SendQueue::Send*>(bits ^ kQueuedBit);
  return send->queue->test(*send, done, sizes);
}

Result Sender::close_send(const Net& net, void* connection) {
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(queues_, [&](const auto& queue) { return queue.first.first == connection; });
  }
  return net.close_send(connection);
}

FaultPluginTally Sender::tally(bool end) {
  const std::lock_guard lock(mutex_);
  ended_ = ended_ || end;
  return tally_;
}

void Sender::summarize() {
  const std::lock_guard lock(mutex_);
  constexpr const char* kNoTraffic = "NCCL uses the network only between nodes";
  if (faults_.empty())
    print_message(fmt::format("no fault fired, because no message was sent; {}", kNoTraffic));
  for (const auto& [rank, faults] : faults_) {
    for (const RankFaults::Entry& entry : faults.entries()) {
      print_message(fmt::format(
          "rank {} sent {}, and {} {}{}", rank, counted(faults.messages(), "message"), entry.name,
          entry.firings == 0 ? "never fired" : "fired on " + with_commas(entry.firings),
          faults.messages() == 0 ? fmt::format("; {}", kNoTraffic) : ""));
    }
  }
}

}  // namespace ringfault::nccl
