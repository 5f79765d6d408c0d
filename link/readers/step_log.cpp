#include "ringfault/link/readers/step_log.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::readers {
namespace {

using Entries = std::deque<StepLog::Entry>;

// At either limit, the records and the doctor's work on them fit into 2 GB.
constexpr std::int64_t kMostStepRecords = 4'000'000, kMostRankTimes = 10'000'000;
constexpr std::size_t kMostRunsInFile = 10'000;
// How far one rank's lines may trail another's.
constexpr std::ptrdiff_t kRankLag = 64;

// A step is over when its slowest rank is.
void fill_in(StepRecord& kept, const StepRecord& again) {
  kept.seconds = std::max(kept.seconds, again.seconds);
  if (!kept.end_time) kept.end_time = again.end_time;
  if (!kept.loss) kept.loss = again.loss;
  if (!kept.grad_norm) kept.grad_norm = again.grad_norm;
}

void sort_rows(Entries& entries, bool repeated) {
  std::vector<std::pair<std::int64_t, std::size_t>> order;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const auto step = entries[i].record.step;
    if (!step) return;
    order.emplace_back(*step, i);
  }
  if (std::ranges::is_sorted(order)) return;
  std::ranges::sort(order);
  const auto same_step = [](const auto& one, const auto& other) {
    return one.first == other.first;
  };
  if (!repeated && std::ranges::adjacent_find(order, same_step) != order.end()) return;
  Entries sorted;
  for (const auto& [step, place] : order) sorted.push_back(entries[place]);
  entries = std::move(sorted);
}

// End times would rise from step to step, each time by about as much as the first of them.
bool times_are_lengths(const Entries& entries) {
  std::vector<double> times;
  for (const StepLog::Entry& entry : entries) {
    if (entry.clock == Clock::utc) return false;
    if (const auto time = entry.record.end_time) times.push_back(*time);
  }
  if (times.size() < 2) return true;
  std::size_t rises = 0;
  for (std::size_t i = 1; i < times.size(); ++i) rises += times[i] > times[i - 1] ? 1 : 0;
  return 10 * rises < 9 * (times.size() - 1) ||
         (times.size() < 8 && times.back() < 1.5 * times.front());
}

// Real steps do not each take longer than the one before, time after time.
bool lengths_are_ends(const Entries& entries) {
  std::vector<double> times;
  std::optional<std::int64_t> step;
  for (const StepLog::Entry& entry : entries) {
    if (entry.record.seconds && (!step || entry.record.step != step))
      times.push_back(entry.record.seconds.value_or(0));
    step = entry.record.step;
  }
  std::size_t rises = 0;
  for (std::size_t i = 1; i < times.size(); ++i) rises += times[i] > times[i - 1] ? 1 : 0;
  if (times.size() >= 20) return 20 * rises >= 19 * (times.size() - 1);
  return times.size() >= 4 && rises + 1 == times.size() &&
         (times.size() >= 10 || times.back() > 3 * times.front());
}

std::deque<Entries> split_into_runs(Entries entries) {
  std::deque<Entries> runs(1);
  for (; !entries.empty(); entries.pop_front()) {
    const StepLog::Entry& entry = entries.front();
    Entries& run = runs.back();
    const auto step = entry.record.step;
    const bool same_job = run.empty() || entry.total_steps == run.back().total_steps;
    if (same_job && (run.empty() || !step || step > run.back().record.step)) {
      run.push_back(entry);
      continue;
    }
    const auto recent = run.end() - std::min(kRankLag, std::ssize(run));
    const auto seen = std::find_if(recent, run.end(),
                                   [&](const auto& other) { return other.record.step == step; });
    if (same_job && seen != run.end() && (seen + 1 == run.end() || seen->writer != entry.writer)) {
      fill_in(seen->record, entry.record);
    } else {
      if (runs.size() == kMostRunsInFile)
        throw InputError("its steps start again more than 10,000 times");
      runs.push_back({entry});
    }
  }
  return runs;
}

// The steps from one record to the next. A longer jump is a hole in the log, which no mean covers.
std::int64_t usual_interval(const Entries& entries) {
  std::vector<std::int64_t> intervals;
  for (std::size_t i = 1; i < entries.size(); ++i) {
    const auto before = entries[i - 1].record.step, after = entries[i].record.step;
    if (before && after) intervals.push_back(*after - *before);
  }
  std::ranges::sort(intervals);
  return intervals.empty() ? 1 : intervals[intervals.size() / 2];
}

Run run_of(const Entries& entries, const Timing& timing) {
  Run run;
  run.steps.reserve(entries.size());
  for (const StepLog::Entry& entry : entries) run.clock = std::max(run.clock, entry.clock);
  const std::int64_t interval = usual_interval(entries);
  StepRecord before;
  for (const StepLog::Entry& entry : entries) {
    StepRecord record = entry.record;
    if (entry.clock != run.clock) record.end_time.reset();
    if (record.end_time) *record.end_time += timing.offset;
    const std::int64_t passed = record.step && before.step ? *record.step - *before.step : 1;
    if (entry.mean)
      record.steps =
          std::clamp<std::int64_t>(before.step ? passed : record.step.value_or(1), 1, interval);
    if (!record.seconds && record.end_time && before.end_time &&
        *record.end_time > *before.end_time) {
      // A double resolves a date to a quarter of a microsecond.
      record.seconds = std::round((*record.end_time - *before.end_time) * 1e6) / 1e6 /
                       static_cast<double>(passed);
      record.steps = passed;
    }
    before = record;
    if (!record.end_time || timing.keeps(run.clock, *record.end_time)) run.steps.push_back(record);
  }
  return run;
}

}  // namespace

StepLog::Part& StepLog::part(std::string_view run) {
  const auto found = std::find_if(parts_.rbegin(), parts_.rend(),
                                  [&](const Part& part) { return part.name == run; });
  if (found != parts_.rend()) return *found;
  if (parts_.size() == kMostRunsInFile) throw InputError("names more than 10,000 runs");
  return parts_.emplace_back(Part{std::string(run)});
}

void StepLog::add(const Entry& entry, std::string_view run, Order order) {
  Entry checked = entry;
  if (const auto seconds = entry.record.seconds; seconds && !(*seconds > 0 && *seconds < 1e7))
    checked.record.seconds.reset();
  Part& into = part(run);
  into.order = order;
  const StepRecord* last = into.entries.empty() ? nullptr : &into.entries.back().record;
  if (order == Order::repeated && last != nullptr && last->step == entry.record.step &&
      (last->step || (last->end_time && last->end_time == entry.record.end_time))) {
    fill_in(into.entries.back().record, checked.record);
  } else {
    if (++records_ > kMostStepRecords)
      throw InputError("has more records of steps than the limit of " +
                       with_commas(kMostStepRecords));
    into.entries.push_back(checked);
  }
}

void StepLog::add(const RankTime& time, std::string_view run) {
  if (++rank_times_ > kMostRankTimes)
    throw InputError("has more times of single ranks than the limit of " +
                     with_commas(kMostRankTimes));
  part(run).rank_times.push_back(time);
}

std::vector<Run> StepLog::finish(const std::string& file, const Timing& timing,
                                 std::vector<std::string>& notes) && {
  std::vector<Run> runs;
  for (Part& part : parts_) {
    if (part.order != Order::logged) sort_rows(part.entries, part.order == Order::repeated);
    if (doubtful_ && times_are_lengths(part.entries)) {
      notes.push_back(file + ": the column of times is read as each step's length in seconds");
      for (Entry& entry : part.entries) {
        entry.record.seconds = std::exchange(entry.record.end_time, std::nullopt);
        entry.clock = Clock::none;
      }
    }
    if (doubtful_lengths_ && lengths_are_ends(part.entries)) {
      notes.push_back(file +
                      ": its times only rise, so they are read as when each step ended; "
                      "call the column step_time or step_ms if they are the steps' lengths");
      for (Entry& entry : part.entries) {
        const auto end = std::exchange(entry.record.seconds, std::nullopt);
        if (entry.clock != Clock::none) continue;
        entry.record.end_time = end;
        entry.clock = Clock::relative;
      }
      for (RankTime& time : part.rank_times) time.seconds.reset();
    }
    int number = 0;
    for (const Entries& entries : split_into_runs(std::move(part.entries))) {
      Run run = run_of(entries, timing);
      run.name = part.name.empty() ? file : fmt::format("{} ({})", file, part.name);
      if (++number > 1) run.name += fmt::format(" (run {})", number);
      run.rank_times = std::exchange(part.rank_times, {});
      run.guard = guard_;
      if (!run.steps.empty()) runs.push_back(std::move(run));
    }
  }
  return runs;
}

void Run::start_at(double utc) {
  double elapsed = 0;
  for (StepRecord& record : steps) {
    elapsed = record.end_time.value_or(elapsed + record.seconds.value_or(0) *
                                                     static_cast<double>(record.steps));
    record.end_time = utc + elapsed;
  }
  clock = Clock::utc;
}

void lay_end_to_end(Run& run, Stamp start) {
  if (run.clock != Clock::none) return;
  std::optional<std::int64_t> before;
  for (StepRecord& record : run.steps) {
    if (!record.seconds) continue;
    start.time +=
        *record.seconds *
        static_cast<double>(record.step && before ? *record.step - *before : record.steps);
    record.end_time = start.time;
    run.clock = start.clock;
    before = record.step;
  }
}

}  // namespace ringfault::readers
