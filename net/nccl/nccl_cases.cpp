#include "ringfault/net/nccl/nccl_cases.hpp"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <cmath>
#include <thread>

#include "ringfault/core/thread_pool.hpp"

namespace ringfault::nccl {
namespace {

using Ending = TeardownCase::Ending;

constexpr Duration kCaseDeadline{120};

// A rank's communicator, with small whole numbers to send, whose sums are exact in any order.
struct Member {
  static constexpr std::int64_t kCount = 100'003;

  static float value(Rank rank, std::int64_t index) {
    return static_cast<float>(index % 251 + 2 * rank);
  }

  Member(std::span<Device* const> devices, const UniqueId& id, Rank own,
         CommunicatorOptions options)
      : device(*devices[own]),
        rank(own),
        ranks(static_cast<int>(devices.size())),
        communicator(device, id, rank, ranks, std::move(options)) {
    std::vector<float> numbers(kCount);
    for (std::int64_t i = 0; i < kCount; ++i) numbers[i] = value(rank, i);
    device.upload(values.tensor(), std::as_bytes(std::span(numbers)));
    // New memory may still hold the right answer of an earlier case.
    device.run(op::Zero{inbox.tensor()});
  }

  Rank previous() const { return (rank + ranks - 1) % ranks; }
  void pass_on() {
    communicator.exchange(device, (rank + 1) % ranks, values.tensor(), previous(), inbox.tensor());
  }

  void expect(const Buffer& buffer, FunctionRef<float(std::int64_t)> expected, float tolerance) {
    communicator.finish(device);
    std::vector<float> got(kCount);
    device.download(buffer.tensor(), std::as_writable_bytes(std::span(got)));
    for (std::int64_t i = 0; i < kCount; ++i) {
      if (std::abs(got[i] - expected(i)) <= tolerance) continue;
      throw RunError(fmt::format("rank {} has {} for {} at {}", rank, got[i], expected(i), i));
    }
  }

  Device& device;
  Rank rank;
  int ranks;
  Buffer values{device, DType::f32, kCount}, inbox{device, DType::f32, kCount};
  Communicator communicator;
};

void on_every_rank(std::span<Device* const> devices,
                   FunctionRef<void(const UniqueId&, Rank)> action) {
  const UniqueId id = Communicator::make_id();
  const auto ranks = static_cast<int>(devices.size());
  ThreadPool(ranks).for_each(ranks, [&](Rank rank) { action(id, rank); });
}

void run_data_case(std::span<Device* const> devices, bool native) {
  on_every_rank(devices, [&](const UniqueId& id, Rank rank) {
    Member member(devices, id, rank, {.deadline = kCaseDeadline});
    if (native) {
      // Into another buffer, since with one rank the average in place is right before it starts.
      member.communicator.all_reduce(member.device, member.values.tensor(), member.inbox.tensor());
      const auto mean = [&](auto i) { return Member::value(0, i) + float(member.ranks - 1); };
      // NCCL scales before it adds.
      member.expect(member.inbox, mean, 1e-3F);
    } else {
      member.pass_on();
      const auto sent = [&](auto i) { return Member::value(member.previous(), i); };
      member.expect(member.inbox, sent, 0);
    }
    member.communicator.finalize();
    member.communicator.destroy();
  });
}

void wait_until(FunctionRef<bool()> done, const char* failure) {
  for (const Stopwatch watch; !done(); std::this_thread::yield()) {
    if (watch.elapsed() > kCaseDeadline) throw RunError(failure);
  }
}

// CUDA lets go of what a graph held a little later, on a thread of its own.
void destroy_graph(Stream::Graph& graph, const Communicator& communicator) {
  graph.reset();
  wait_until([&] { return communicator.captured_operations() == 0; },
             "a destroyed graph is still counted");
}

TeardownRecord tear_down(std::span<Device* const> devices, const UniqueId& id, Rank rank,
                         const TeardownCase& teardown, WatchdogOptions watchdog,
                         std::atomic<int>& connected) {
  TeardownRecord record;
  Duration now{0};
  std::function<void()> end_graph;
  watchdog.now = [&] { return now; };
  watchdog.warn = [&](const std::string& text) { record.warnings.push_back({now, text}); };
  watchdog.sleep = [&](Duration time) {
    ++record.sleeps;
    if ((now += time) >= teardown.graph_lives) end_graph();
  };
  Member member(devices, id, rank,
                {.blocking = teardown.ending != Ending::nonblocking,
                 .deadline = kCaseDeadline,
                 .watchdog = watchdog});
  // NCCL connects peers on first use, which is better not captured.
  member.pass_on();
  member.communicator.finish(member.device);
  // A rank that times out aborts, and would drop a message that its peer is still waiting for.
  ++connected;
  wait_until([&] { return connected == member.ranks; }, "another rank did not connect");
  Stream::Graph graph = member.device.stream()->capture([&] {
    for (int i = 0; i < teardown.captured_operations; ++i) member.pass_on();
  });
  end_graph = [&] { destroy_graph(graph, member.communicator); };
  if (teardown.graph_lives == Duration(0)) end_graph();
  if (teardown.ending != Ending::destroy_only) member.communicator.finalize();
  record.finalize_returned = now;
  while (teardown.ending == Ending::nonblocking && graph && !member.communicator.finalized()) {
    watchdog.sleep(Duration(0.25));
  }
  member.communicator.destroy();
  record.destroy_returned = now;
  return record;
}

void judge(const TeardownCase& teardown, const TeardownRecord& record) {
  const Duration held = teardown.captured_operations > 0 ? teardown.graph_lives : Duration(0);
  const Duration warning_time = WatchdogOptions().first_warning;
  const std::size_t warnings = held > warning_time ? 1 : 0;
  if (record.destroy_returned == held && record.warnings.size() == warnings &&
      (warnings == 0 || record.warnings.front().time == warning_time)) {
    return;
  }
  throw RunError(fmt::format("returned after {} with {} warnings, not after {} with {}",
                             format_duration(record.destroy_returned), record.warnings.size(),
                             format_duration(held), warnings));
}

}  // namespace

std::span<const TeardownCase> teardown_cases() {
  static constexpr std::array<TeardownCase, 6> kCases{
      {{"graph destroyed after 12 s", 3, Duration(12), Ending::finalize},
       {"graph destroyed before", 3, Duration(0), Ending::finalize},
       {"nothing captured", 0, Duration(12), Ending::finalize},
       {"graph destroyed within 5 s", 3, Duration(3), Ending::finalize},
       {"destroy without finalize", 3, Duration(12), Ending::destroy_only},
       {"nonblocking communicator", 3, Duration(12), Ending::nonblocking}}};
  return kCases;
}

std::vector<TeardownRecord> run_teardown(std::span<Device* const> devices,
                                         const TeardownCase& teardown,
                                         const WatchdogOptions& watchdog) {
  std::vector<TeardownRecord> records(devices.size());
  std::atomic<int> connected = 0;
  on_every_rank(devices, [&](const UniqueId& id, Rank rank) {
    records[rank] = tear_down(devices, id, rank, teardown, watchdog, connected);
  });
  return records;
}

std::vector<CaseResult> run_cases(std::span<Device* const> devices) {
  std::vector<CaseResult> results;
  const auto attempt = [&](const std::string& name, FunctionRef<void()> action) {
    results.push_back({name});
    try {
      action();
    } catch (const RunError& error) {
      results.back().failure = error.what();
    }
  };
  attempt("send and receive", [&] { run_data_case(devices, false); });
  attempt("all-reduce", [&] { run_data_case(devices, true); });
  // Without a working communicator, each teardown case would only wait for its deadline.
  if (!results.front().failure.empty()) return results;
  for (const TeardownCase& teardown : teardown_cases()) {
    attempt(teardown.name, [&] {
      for (const TeardownRecord& record : run_teardown(devices, teardown)) judge(teardown, record);
    });
  }
  return results;
}

}  // namespace ringfault::nccl
