#include "ringfault/link/readers/formats/format.hpp"

#include <fmt/core.h>

#include "ringfault/link/readers/reading.hpp"

namespace ringfault::readers {

void Format::put(const MetricInfo& meaning, std::string_view text) {
  const auto value = reading_of(meaning, text);
  if (value) scan_.snapshot.put(meaning, *value, repeat_);
  if (!meaning.is_telling()) return;
  if (value) used();
  if (!value && !says_unknown(trimmed(text)))
    scan_.pass_over(fmt::format("'{}' is no value of {}", text.substr(0, 40), meaning.name));
}

void Format::put_lanes(const MetricInfo& meaning, const Words& texts) {
  for (int lane = 0; lane < std::ssize(texts) && lane < kMostLanes; ++lane)
    put(meaning.of_lane(lane), texts[lane]);
}

bool Format::put_counter(std::string_view key, std::string_view text) {
  const bool is_own = scan_.names().has(key);
  if (text.empty() || !(is_own || has(key, "_"))) return false;
  const auto meaning = scan_.names().metric_of(key);
  if (!meaning || !(is_own || meaning->counts())) return is_own;
  put(*meaning, text);
  return true;
}

void Format::put_any_counter(std::string_view key, std::string_view text) {
  if (!put_counter(key, text)) scan_.snapshot.put_unknown(key, text);
}

void Format::warn_of_one_lane() {
  scan_.snapshot.put_warning("width", std::string(kOneLane));
  used();
}

void Format::add_step(StepLog::Entry entry) {
  // A pipeline stage without the loss prints -1.
  if (entry.record.loss == -1) entry.record.loss.reset();
  scan_.steps.add(entry);
  used();
}

StepLog::Entry Format::entry_behind(std::string_view front) {
  StepLog::Entry entry;
  std::string writer(front.substr(0, 200));
  if (const auto found = scan_.calendar.find(writer); found && found->has_time_of_day) {
    entry.clock = Clock::utc;
    entry.record.end_time = found->time;
    writer.erase(found->begin, found->end - found->begin);
  }
  entry.writer = std::hash<std::string>()(writer);
  return entry;
}

}  // namespace ringfault::readers
