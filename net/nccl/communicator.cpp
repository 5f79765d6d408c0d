#include "ringfault/net/nccl/communicator.hpp"

#include <fmt/core.h>

#include <thread>
#include <utility>

#include "ringfault/core/deadline.hpp"
#include "ringfault/net/nccl/fault_plugin.hpp"

namespace ringfault::nccl {
namespace {

const Stream& stream_of(Device& device) {
  invariant(device.stream() != nullptr, "NCCL works on a CUDA device");
  return *device.stream();
}

}  // namespace

UniqueId Communicator::make_id() {
  const Library& library = Library::get();
  UniqueId id;
  const Result result = library.get_unique_id(&id);
  library.log.print_warnings();
  if (result != kSuccess) throw Failure("NCCL failed to start: " + library.explain(result));
  return id;
}

Communicator::Communicator(Device& device, const UniqueId& id, Rank rank, int ranks,
                           CommunicatorOptions options)
    : rank_(rank), options_(std::move(options)) {
  preload_fault_plugin();
  Config config{.blocking = options_.blocking ? 1 : 0};
  stream_of(device).select();
  call_by_deadline(
      options_.deadline, fmt::format("rank {}: NCCL did not connect in time", rank), [&] {
        check(library_.comm_init_rank_config(&handle_, ranks, id, rank, &config), "connect");
      });
  await([&] { return ready("connect"); });
}

Communicator::~Communicator() {
  abort("the job has failed");
}

void Communicator::check(Result result, const char* action) const {
  library_.log.print_warnings();
  if (result == kSuccess || result == kInProgress) return;
  throw Failure(
      fmt::format("NCCL failed to {} on rank {}: {}", action, rank_, library_.explain(result)));
}

bool Communicator::ready(const char* action) const {
  Result state = kSuccess;
  check(library_.comm_get_async_error(handle_, &state), action);
  check(state, action);
  return state == kSuccess;
}

// NCCL's kernels wait for their peers for ever, and freeing memory waits for them. So they are
// aborted before the error unwinds the stack.
void Communicator::await(FunctionRef<bool()> done) {
  try {
    if (options_.wait_until) return options_.wait_until(done);
    for (const Stopwatch watch; !done(); std::this_thread::sleep_for(Duration(1e-4))) {
      if (watch.elapsed() < options_.deadline) continue;
      throw RunError(fmt::format("rank {}: NCCL made no progress in {}", rank_,
                                 format_duration(options_.deadline)));
    }
  } catch (const std::exception& error) {
    abort(error.what());
    throw;
  }
}

void Communicator::enqueue(Device& device, Tensor sent, Tensor received,
                           FunctionRef<void(const ExchangeBuffers&)> calls) {
  device.expose(sent, received, calls);
  // Until then a nonblocking communicator's kernel is not in the stream, and others would pass it.
  await([&] { return ready("enqueue an operation"); });
  stream_of(device).keep_while_captured(capture_token_);
}

void Communicator::exchange(Device& device, Rank to, Tensor sent, Rank from, Tensor received) {
  enqueue(device, sent, received, [&](const ExchangeBuffers& buffers) {
    check(library_.group_start(), "start a group");
    // Both ends know the size, so both leave out an empty message.
    Result result = kSuccess;
    if (to != kNobody && !sent.empty())
      result = library_.send(buffers.sent.data(), buffers.sent.size(), kBytes, to, handle_,
                             buffers.stream);
    if (from != kNobody && !received.empty() && (result == kSuccess || result == kInProgress)) {
      result = library_.recv(buffers.received.data(), buffers.received.size(), kBytes, from,
                             handle_, buffers.stream);
    }
    // The group ends even after a failure, since NCCL would queue a later abort in an open group.
    const Result ended = library_.group_end();
    check(result, "send or receive");
    check(ended, "send and receive");
  });
}

void Communicator::all_reduce(Device& device, Tensor values, Tensor result) {
  enqueue(device, values, result, [&](const ExchangeBuffers& buffers) {
    check(library_.all_reduce(buffers.sent.data(), buffers.received.data(), values.count, kFloat32,
                              kAverage, handle_, buffers.stream),
          "all-reduce");
  });
}

void Communicator::finish(Device& device) {
  await([&] { return ready("communicate") && stream_of(device).idle(); });
}

TeardownWatchdog& Communicator::watchdog() {
  return watchdog_ ? *watchdog_ : watchdog_.emplace(options_.watchdog, rank_);
}

void Communicator::call_in_time(Result (*call)(Handle), const char* action) {
  call_by_deadline(options_.deadline,
                   fmt::format("rank {}: NCCL did not {} within {}, perhaps for want of a peer",
                               rank_, action, format_duration(options_.deadline)),
                   [&] { check(call(handle_), action); });
}

void Communicator::finalize() {
  TeardownWatchdog& started = watchdog();
  if (options_.blocking) started.wait([&] { return captured_operations(); });
  call_in_time(library_.comm_finalize, "finalize");
}

bool Communicator::finalized() {
  watchdog().poll(captured_operations());
  return captured_operations() == 0 && ready("finalize");
}

void Communicator::destroy() {
  watchdog().wait([&] { return captured_operations(); });
  await([&] { return ready("finalize"); });
  try {
    call_in_time(library_.comm_destroy, "destroy its communicator");
  } catch (const Failure&) {
    handle_ = nullptr;
    throw;
  }
  handle_ = nullptr;
}

// With a live graph NCCL's abort would never return, so then the communicator is left as it is.
void Communicator::abort(const std::string& cause) noexcept {
  constexpr Duration kPatience{30};
  if (handle_ == nullptr || captured_operations() > 0) return;
  call_by_deadline(kPatience, cause + "; NCCL then did not abort",
                   [&] { library_.comm_abort(std::exchange(handle_, nullptr)); });
}

}  // namespace ringfault::nccl
