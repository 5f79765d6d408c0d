#include <fmt/chrono.h>

#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/rules.hpp"

namespace ringfault::doctor {
namespace {

using readers::Event;

// A job that fails logs its last step some minutes before it gives up.
constexpr double kLongestAfterRun = 3600;

// The step that was under way at the first event, or else the last one that ended shortly before.
void place_in_run(const Settings& settings, const RunSummary& run, EventGroup& group) {
  if (!group.first_time || run.run->clock != readers::Clock::utc || group.within_step) return;
  const double time = *group.first_time;
  const readers::StepRecord* before = nullptr;
  for (const readers::StepRecord& record : run.run->steps) {
    if (!record.end_time) continue;
    if (*record.end_time < time) {
      before = &record;
      continue;
    }
    const double length = record.seconds.value_or(0) * static_cast<double>(record.steps);
    if (before == nullptr && *record.end_time - length > time) return;
    group.run = run.run;
    group.step = &record;
    group.within_step = true;
    group.at_shift = run.shift && run.shift->time &&
                     std::abs(*run.shift->time - time) <= settings.steps.lag.count();
    return;
  }
  if (before == nullptr || time - before->end_time.value_or(0) > kLongestAfterRun ||
      (group.step != nullptr && group.step->end_time > before->end_time))
    return;
  group.run = run.run;
  group.step = before;
}

std::string time_text(double time) {
  return fmt::format("{:%F %T}", fmt::gmtime(static_cast<std::time_t>(time)));
}

std::string when_text(const EventGroup& group, const std::vector<RunSummary>& runs) {
  if (!group.first_time || !group.last_time) return "without a date";
  std::string text = time_text(*group.first_time);
  if (*group.last_time >= *group.first_time + 1) text += " to " + time_text(*group.last_time);
  text += " UTC";
  if (group.step == nullptr || !group.step->step) return text;
  const readers::StepRecord& record = *group.step;
  text += group.count > 1 ? ", the first " : ", ";
  if (!group.within_step) {
    const Duration later(std::round(*group.first_time - record.end_time.value_or(0)));
    return text + fmt::format("{} after step {}, the run's last", format_duration(later),
                              with_commas(*record.step));
  }
  text += fmt::format("{} step {}", record.steps > 1 ? "shortly before" : "in",
                      with_commas(*record.step));
  if (group.at_shift) return text + ", about when the steps slowed for good";
  const RunSummary& run = *std::ranges::find(runs, group.run, &RunSummary::run);
  if (record.seconds && run.median && record.seconds > run.p99)
    text += fmt::format(", which took {:.4g} s against {:.4g} s", *record.seconds, *run.median);
  return text;
}

std::string event_text(const EventGroup& group, const std::vector<RunSummary>& runs) {
  const Event& event = *group.first;
  const auto part = [](const char* words, const std::string& name) {
    return name.empty() ? "" : words + name;
  };
  return fmt::format(
      "{} {}{}{}{}{}, {}: {}", event.kind == Event::Kind::xid ? "Xid" : "NCCL completion status",
      event.code, part(" of GPU ", event.gpu), part(" on ", event.host), part(" at ", event.device),
      part(" from peer ", event.peer), group.count == 1 ? "once" : counted(group.count, "time"),
      when_text(group, runs));
}

}  // namespace

void place_events(const Settings& settings, const readers::Evidence& evidence,
                  Diagnosis& diagnosis) {
  using Name = std::string_view;
  std::map<std::tuple<Event::Kind, int, Name, Name, Name, Name>, std::size_t> places;
  std::vector<EventGroup>& groups = diagnosis.events;
  for (const Event& event : evidence.events) {
    const auto [place, is_new] = places.try_emplace(
        {event.kind, event.code, event.host, event.gpu, event.device, event.peer}, groups.size());
    EventGroup& group = is_new ? groups.emplace_back(EventGroup{&event}) : groups[place->second];
    ++group.count;
    if (!event.time) continue;
    if (!group.first_time || event.time < group.first_time)
      std::tie(group.first, group.first_time) = std::pair(&event, event.time);
    group.last_time = std::max(group.last_time, event.time);
  }
  std::ranges::stable_sort(
      groups, {}, [](const EventGroup& group) { return group.first_time.value_or(HUGE_VAL); });
  for (EventGroup& group : groups) {
    for (const RunSummary& run : diagnosis.runs) {
      if (run.role == RunRole::main) place_in_run(settings, run, group);
    }
    group.text = event_text(group, diagnosis.runs);
  }
}

void tell_of_events(Diagnosis& diagnosis) {
  std::int64_t xids = 0, completions = 0;
  for (const EventGroup& group : diagnosis.events)
    (group.first->kind == Event::Kind::xid ? xids : completions) += group.count;
  std::vector<std::string> kinds;
  if (xids > 0) kinds.push_back(counted(xids, "Xid line"));
  if (completions > 0) kinds.push_back(counted(completions, "NCCL completion error"));
  if (kinds.empty()) return;
  diagnosis.answer += fmt::format(" The logs have {}.", listed(kinds));
  if (diagnosis.cause == Cause::none) diagnosis.cause = Cause::unknown;
  if (xids > 0)
    diagnosis.next_steps.emplace_back("look up each Xid in NVIDIA's list, and test its GPU");
  if (completions > 0 && diagnosis.cause != Cause::link)
    diagnosis.next_steps.emplace_back(
        "find out whether the peer of the first completion error had crashed; if not, read the "
        "ports at both ends and between them");
}

}  // namespace ringfault::doctor
