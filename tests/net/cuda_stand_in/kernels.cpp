// NCCL's kernels for send and receive and for the ring's average of floats, on the host. They
// exchange data with NCCL's proxy thread through the slots of each connection, as a GPU does.
#include <algorithm>
#include <bit>
#include <chrono>
#include <span>
#include <thread>
#include <vector>

#include "nccl_layout.hpp"
#include "stand_in.hpp"

namespace ringfault::stand_in {
namespace {

// One end of a connection. A slice of data takes `steps` slots.
class Fifo {
 public:
  Fifo(Connection& connection, bool sending, int steps)
      : connection_(connection), sending_(sending), steps_(steps) {}

  // Where the next slice is to be written or read, or null while the proxy is not ready.
  std::byte* slice() const {
    const std::uint64_t limit = sending_ ? *connection_.head + kSteps : connection_.tail->load();
    if (limit < connection_.step + steps_) return nullptr;
    const auto index = static_cast<int>(connection_.step % kSteps);
    const Slot& slot = connection_.slots[index];
    return connection_.buffer + (slot.mode == 1 ? slot.offset : index * connection_.slot_bytes);
  }

  void finish_slice(std::size_t bytes) {
    if (sending_) connection_.slots[connection_.step % kSteps].size = std::int64_t(bytes);
    connection_.step += steps_;
    *(sending_ ? connection_.tail : connection_.head) = connection_.step;
  }

 private:
  Connection& connection_;
  bool sending_;
  int steps_;
};

// False if the communicator was aborted first.
template <class Condition>
bool wait_until(const Communicator& communicator, const Condition& condition) {
  while (!condition()) {
    if (*communicator.aborted != 0) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  return true;
}

// A send or a receive that is under way.
struct Transfer {
  Transfer(Connection& connection, bool sends, std::span<std::byte> bytes, unsigned chunk_code)
      : fifo(connection, sends, 1),
        sending(sends),
        rest(bytes),
        chunk(std::size_t{8 + chunk_code % 8} << (chunk_code / 8 - 1)) {}

  // Moves what it can, and returns whether it is done.
  bool advance() {
    for (std::byte* slice = nullptr; !rest.empty() && (slice = fifo.slice()) != nullptr;) {
      const std::size_t bytes = std::min(chunk, rest.size());
      std::copy_n(sending ? rest.data() : slice, bytes, sending ? slice : rest.data());
      fifo.finish_slice(bytes);
      rest = rest.subspan(bytes);
    }
    return rest.empty();
  }

  Fifo fifo;
  bool sending;
  std::span<std::byte> rest;
  std::size_t chunk;
};

void start(const Communicator& communicator, const SendReceive& work, std::vector<Transfer>& all) {
  Peer** peers = communicator.first_channel->peers;
  if (work.to == communicator.rank) {
    std::copy_n(work.sent, work.sent_bytes, work.received);
    return;
  }
  if (work.send_channels > 0) {
    all.emplace_back(peers[work.to]->send[1], true, std::span(work.sent, work.sent_bytes),
                     work.send_chunk_code);
  }
  if (work.receive_channels > 0) {
    all.emplace_back(peers[work.from]->receive[1], false,
                     std::span(work.received, work.received_bytes), work.receive_chunk_code);
  }
}

// Hop `hop` of the 2N - 1 that a chunk makes round the ring. The first N add to it.
void pass_chunk(const Communicator& communicator, const Collective& work, int hop,
                std::int64_t first, std::int64_t count) {
  const Channel& ring = *communicator.first_channel;
  Fifo in(ring.peers[ring.previous]->receive[0], false, 2);
  Fifo out(ring.peers[ring.next]->send[0], true, 2);
  const bool receives = hop > 0, sends = hop < 2 * communicator.ranks - 2;
  // The proxy expects two slices, even if one is empty.
  for (const std::int64_t size : {count - count / 2, count / 2}) {
    if (!wait_until(communicator, [&] {
          return (!receives || in.slice() != nullptr) && (!sends || out.slice() != nullptr);
        }))
      return;
    for (std::int64_t i = 0; i < size; ++i) {
      float value = receives ? reinterpret_cast<float*>(in.slice())[i] : 0;
      if (hop < communicator.ranks) value += work.input[first + i] * work.scale;
      if (hop >= communicator.ranks - 1) work.output[first + i] = value;
      if (sends) reinterpret_cast<float*>(out.slice())[i] = value;
    }
    if (receives) in.finish_slice(0);
    if (sends) out.finish_slice(size * sizeof(float));
    first += size;
  }
}

void average(const Communicator& communicator, const Collective& work) {
  const int ranks = communicator.ranks;
  const auto count = static_cast<std::int64_t>(work.count);
  const std::int64_t round = ranks * std::int64_t(work.chunk_size) * 128;
  for (std::int64_t start = 0; start < count; start += round) {
    const std::int64_t size = std::min(round, count - start);
    const std::int64_t chunk = (size + 4 * ranks - 1) / (4 * ranks) * 4;
    for (int hop = 0; hop < 2 * ranks - 1; ++hop) {
      const int index = (communicator.first_channel->ring_index + 2 * ranks - 1 - hop) % ranks;
      pass_chunk(communicator, work, hop, start + index * chunk,
                 std::clamp<std::int64_t>(size - index * chunk, 0, chunk));
    }
  }
}

}  // namespace

void run_kernel(const void* arguments) {
  const auto& kernel = *static_cast<const KernelArguments*>(arguments);
  const Communicator& communicator = *kernel.communicator;
  std::vector<Transfer> transfers;
  for (const Batch* batch = &kernel.first_batch;; batch += batch->next) {
    const std::size_t size = batch->is_collective != 0 ? sizeof(Collective) : sizeof(SendReceive);
    for (std::uint64_t members = batch->members; members != 0; members &= members - 1) {
      const std::size_t offset = batch->offset + std::countr_zero(members) * size;
      const void* work = kernel.storage == 0 ? static_cast<const std::byte*>(arguments) + offset
                                             : kernel.work + (offset & kernel.work_mask);
      if (batch->is_collective != 0) {
        average(communicator, *static_cast<const Collective*>(work));
      } else {
        start(communicator, *static_cast<const SendReceive*>(work), transfers);
      }
    }
    if (batch->next == 0) break;
  }
  wait_until(communicator, [&] {
    return std::ranges::count_if(transfers, &Transfer::advance) == std::ssize(transfers);
  });
}

}  // namespace ringfault::stand_in
