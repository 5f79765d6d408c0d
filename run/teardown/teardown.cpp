#include "ringfault/run/teardown/teardown.hpp"

#include <fmt/core.h>

#include <thread>

#include "ringfault/core/text.hpp"
#include "ringfault/net/nccl/library.hpp"

namespace ringfault {

// A node that is replaced takes its graphs with it.
Teardown::Slot& Teardown::slot_of(Replica& replica, Rank rank) {
  Slot& slot = slots_[rank];
  if (std::exchange(slot.replica, replica.serial) == replica.serial) return slot;
  const auto warn = [this, &slot](const std::string& warning) {
    if (config_.real_clock) nccl::WatchdogOptions::print_warning(warning);
    if (slot.record.warned >= 0) return;
    slot.record = {slot.now.count(), 0, slot.communicator->captured_operations()};
  };
  slot.graphs.clear();
  slot.communicator =
      LoneCommunicator::open(replica, trainer_.backend(), rank,
                             {.first_warning = config_.warn_after,
                              .now = [&slot] { return slot.now; },
                              .sleep = [this, &slot](Duration time) { pass_time(slot, time); },
                              .warn = warn});
  return slot;
}

void Teardown::hold(Replica& replica, Rank rank, std::int64_t operations, Duration lifetime) {
  Slot& slot = slot_of(replica, rank);
  slot.graphs.emplace_back(lifetime, slot.communicator->capture(replica, operations));
}

void Teardown::pass_time(Slot& slot, Duration time) const {
  constexpr Duration kPatience{60};
  if (config_.real_clock) std::this_thread::sleep_for(time);
  slot.now = config_.real_clock ? slot.real_time.elapsed() : slot.now + time;
  std::erase_if(slot.graphs, [&](const auto& graph) { return graph.first <= slot.now; });
  // CUDA lets go of what a graph held a little later, on a thread of its own.
  for (const Stopwatch watch; slot.graphs.empty() && slot.communicator->captured_operations() > 0;
       std::this_thread::yield()) {
    if (watch.elapsed() > kPatience) throw RunError("a destroyed graph is still counted");
  }
}

std::pair<TeardownResult, std::optional<Alarm>> Teardown::run(Step last_step) {
  std::vector<Record> records;
  trainer_.gather(records, [&](Replica& replica, Rank rank) {
    Slot& slot = slot_of(replica, rank);
    slot.real_time = {};
    pass_time(slot, Duration(0));
    slot.communicator->tear_down();
    slot.record.returned = slot.now.count();
    return slot.record;
  });
  TeardownResult result{.communicator = LoneCommunicator::has_nccl(trainer_.backend())
                                            ? "NCCL " + nccl::Library::get().version
                                            : "a model of NCCL"};
  std::vector<Rank> held;
  std::int64_t captured = 0;
  for (Rank rank = 0; rank < std::ssize(records); ++rank) {
    const Record& record = records[rank];
    result.seconds = std::max(result.seconds, record.returned);
    if (record.warned < 0) continue;
    held.push_back(rank);
    captured = std::max(captured, record.captured);
    result.warning_seconds = std::max(result.warning_seconds.value_or(0), record.warned);
  }
  if (!result.warning_seconds) return {result, std::nullopt};
  const std::string evidence = fmt::format(
      "after {} live CUDA graphs still hold {} on {}; the teardown returns after {}",
      format_duration(Duration(*result.warning_seconds)), counted(captured, "captured operation"),
      numbered("rank", held), format_duration(Duration(result.seconds)));
  return {result, Alarm{last_step,
                        TeardownConfig::kCheck,
                        {"hang", evidence, {}, {{}, "the code must destroy those graphs first"}}}};
}

}  // namespace ringfault
