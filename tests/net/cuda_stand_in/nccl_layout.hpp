#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

// What NCCL 2.28.9 hands to its kernels, as src/include/device.h lays it out. Only the fields that
// the stand-in uses have names.
namespace ringfault::stand_in {

template <std::size_t Size>
using Unused = std::array<std::byte, Size>;

// A connection's buffer has this many slots, which NCCL calls steps.
inline constexpr int kSteps = 8;

// ncclConnFifo: what the kernel and the proxy thread tell each other about one slot.
struct Slot {
  // 1 if the slot lies at `offset`, in a buffer that several connections share.
  int mode;
  int offset;
  std::atomic<std::int64_t> size;
  Unused<8> unused;
};

// ncclConnInfo. `tail` counts the slots that have been filled, and `head` those that were emptied.
struct Connection {
  Unused<16> other_protocols;
  std::byte* buffer;
  Unused<24> handles;
  std::atomic<std::uint64_t>* tail;
  std::atomic<std::uint64_t>* head;
  Unused<8> flags;
  int slot_bytes;
  Unused<20> exchanges;
  Slot* slots;
  std::uint64_t step;
  Unused<40> rest;
};

// ncclDevChannelPeer. Collectives use connection 0, and sends and receives use connection 1.
struct Peer {
  std::array<Connection, 2> send, receive;
};

// The start of ncclDevChannel.
struct Channel {
  Peer** peers;
  int previous, next;
  Unused<8> user_ranks;
  int ring_index;
};

// The start of ncclKernelComm.
struct Communicator {
  int rank, ranks;
  Unused<40> sizes;
  std::atomic<std::uint32_t>* aborted;
  Channel* first_channel;
};

// ncclDevWorkP2p.
struct alignas(16) SendReceive {
  std::byte *sent, *received;
  std::size_t sent_bytes, received_bytes;
  int to, from;
  Unused<2> channel_order;
  // 0 where there is nothing to send, or to receive.
  std::uint8_t send_channels, receive_channels;
  // Three bits of mantissa under five of exponent.
  std::uint8_t send_chunk_code, receive_chunk_code;
};

// ncclDevWorkColl.
struct alignas(16) Collective {
  Unused<8> flags;
  float* output;
  const float* input;
  Unused<32> registration;
  std::size_t count;
  Unused<16> other_channels;
  // In units of 512 bytes.
  std::uint64_t chunk_size : 21, : 43;
  // What an average multiplies each rank's values by.
  float scale;
};

// ncclDevWorkBatch.
struct Batch {
  std::uint32_t next : 14, : 1, is_collective : 2, : 15;
  std::uint32_t offset;
  std::uint64_t members;
};

// ncclDevKernelArgs, with the first of the batches that follow it.
struct KernelArguments {
  Communicator* communicator;
  Unused<8> channel_mask;
  // 0 if the work lies behind the batches, and not in `work`.
  std::uint8_t storage;
  std::uint32_t work_mask;
  std::byte* work;
  Batch first_batch;
};

}  // namespace ringfault::stand_in
