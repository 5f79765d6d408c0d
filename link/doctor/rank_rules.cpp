#include <fmt/core.h>

#include <set>

#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/rules.hpp"
#include "ringfault/link/doctor/slow_ranks.hpp"

namespace ringfault::doctor {
namespace {

using Part = SlowRank::Part;

std::string span_text(const SlowRank& slow) {
  if (slow.pauses) {
    // A recording has one reading for several steps.
    const bool has_each_step = slow.last_step - slow.first_step < 2 * slow.all_readings;
    return fmt::format(" in {} of {}{}", with_commas(slow.readings),
                       counted(slow.all_readings, has_each_step ? "step" : "reading"),
                       slow.period ? ", every " + counted(*slow.period, "step") : "");
  }
  if (slow.to_the_end)
    return slow.from_the_start ? "" : fmt::format(" from step {} on", with_commas(slow.first_step));
  return fmt::format(" in steps {} to {}", with_commas(slow.first_step),
                     with_commas(slow.last_step));
}

std::string delay_text(const SlowRank& slow) {
  const std::string amount = slow.pauses || slow.part == Part::rest
                                 ? fmt::format("{:.3g} s", slow.extra_seconds)
                                 : percent(slow.extra_share);
  return fmt::format("rank {}{} takes {} longer than the others {}{}", slow.rank,
                     slow.device.empty() ? "" : " (" + slow.device + ")", amount,
                     slow.part == Part::compute ? "to compute" : "between its passes",
                     span_text(slow));
}

const char* meaning_of(const SlowRank& slow) {
  if (slow.part == Part::rest) return "work of its host, such as data, logs or checkpoints";
  if (slow.period) return "scheduled work, such as logging";
  if (slow.pauses) return "its GPU or its host pauses";
  return slow.from_the_start ? "a slow GPU, unless that rank has more work" : "a slow GPU";
}

std::string advice_on(const SlowRank& slow) {
  if (slow.part == Part::rest || slow.period)
    return fmt::format("find what rank {} does that the other ranks do not", slow.rank);
  return fmt::format(
      "look at the clocks and the throttling of rank {0}'s GPU, and at its host's load; then give "
      "rank {0} another GPU, to see whether the delay stays with the rank",
      slow.rank);
}

// Why these delays do not show slow GPUs, if they do not.
std::optional<std::string> doubt_about(const std::vector<SlowRank>& ranks, std::size_t all,
                                       const readers::Run& run) {
  // The others may be those that are late, and these ranks wait for them inside a pass.
  if (2 * ranks.size() >= all && ranks.front().others_wait == false)
    return "the others do not wait longer, so a pass may contain a collective";
  const bool has_equal_work =
      run.guard.ranks > 0 || run.simulated ||
      std::ranges::any_of(run.rank_times, [](const auto& time) { return time.stage >= 0; });
  // The ranks of a stage are behind from the start, and by about as much as each other.
  const auto may_be_of_a_stage = [&](const SlowRank& slow) {
    const auto is_alike = [&](const SlowRank& other) {
      return &other != &slow && 1.5 * other.extra_share > slow.extra_share &&
             other.extra_share < 1.5 * slow.extra_share;
    };
    return !slow.pauses && slow.from_the_start && std::ranges::any_of(ranks, is_alike);
  };
  if (!has_equal_work && std::ranges::all_of(ranks, may_be_of_a_stage))
    return "they may be a pipeline's stage, which a column 'stage' would tell";
  return std::nullopt;
}

void name_ranks(std::vector<SlowRank> ranks, Part part, RunSummary& run, Diagnosis& diagnosis) {
  if (ranks.empty()) return;
  std::vector<int> others;
  for (SlowRank& slow : ranks) {
    const auto device = run.run->guard.devices.find(slow.rank);
    if (device != run.run->guard.devices.end()) slow.device = device->second;
    slow.part = part;
    slow.text = fmt::format("{}: {}", delay_text(slow), meaning_of(slow));
    if (&slow != &ranks.front()) others.push_back(slow.rank);
  }
  std::ranges::sort(others);
  const SlowRank& worst = ranks.front();
  std::string text = worst.text;
  if (!others.empty())
    text += fmt::format("; {} {} behind too", numbered("rank", others),
                        others.size() == 1 ? "is" : "are");
  diagnosis.other_causes.push_back({.cause = part == Part::compute ? Cause::compute : Cause::host,
                                    .text = text,
                                    .follows_steps = part == Part::compute,
                                    .next_step = advice_on(worst)});
  run.slow_ranks.insert(run.slow_ranks.end(), ranks.begin(), ranks.end());
}

// Returns whether the compute times of all ranks were compared, and none stands out.
bool judge_compute(const Settings& settings, const Delays& delays, RunSummary& run,
                   Diagnosis& diagnosis) {
  const SlowRanks found = find_slow_ranks(settings, delays, run.mean.value_or(0));
  const auto note = [&](const std::string& text) {
    diagnosis.notes.push_back(fmt::format("{}: {}", run.run->name, text));
    return false;
  };
  if (!found.ranks.empty()) {
    if (const auto doubt = doubt_about(found.ranks, delays.size(), *run.run)) {
      std::vector<int> ranks;
      ranks.reserve(found.ranks.size());
      for (const SlowRank& slow : found.ranks) ranks.push_back(slow.rank);
      std::ranges::sort(ranks);
      return note(fmt::format("the compute time of {} is longer than the others', but {}",
                              numbered("rank", ranks), *doubt));
    }
    name_ranks(found.ranks, Part::compute, run, diagnosis);
  } else if (found.pausing > 0) {
    diagnosis.other_causes.push_back(
        {Cause::compute,
         fmt::format("{} pause at different times, and the others wait, as with Python's garbage "
                     "collection",
                     counted(found.pausing, "rank")),
         true});
  } else if (found.by_chance) {
    diagnosis.other_causes.push_back(
        {.cause = Cause::compute,
         .text = delay_text(*found.by_chance) + ", which may be chance",
         .next_step = "record for longer, to see whether the other ranks pause too"});
  } else if (!found.has_enough_steps) {
    return note("the ranks share too few steps with compute times to tell whether one is slow");
  }
  if (std::ssize(delays) < run.run->guard.ranks)
    return note(
        fmt::format("it has the compute times of only {} of {}, so a slow rank may be "
                    "among the others",
                    delays.size(), counted(run.run->guard.ranks, "rank")));
  return found.ranks.empty() && found.pausing == 0 && !found.by_chance;
}

}  // namespace

void judge_ranks(const Settings& settings, RunSummary& run, Diagnosis& diagnosis) {
  if (run.run->rank_times.empty()) return;
  std::set<int> ranks;
  bool has_compute = false;
  for (const readers::RankTime& time : run.run->rank_times) {
    ranks.insert(time.rank);
    has_compute = has_compute || time.compute_seconds;
  }
  if (ranks.size() < 2 && run.run->guard.ranks == 0) return;
  {
    const Delays delays = delays_of(*run.run, Part::compute);
    run.ranks_compute_alike = judge_compute(settings, delays, run, diagnosis) && has_compute &&
                              delays.size() == ranks.size();
  }
  std::vector<SlowRank> late =
      find_slow_ranks(settings, delays_of(*run.run, Part::rest), run.mean.value_or(0)).ranks;
  std::erase_if(late, [](const SlowRank& slow) { return slow.others_wait != true; });
  name_ranks(late, Part::rest, run, diagnosis);
  judge_waiting(settings, std::max<std::size_t>(ranks.size(), run.run->guard.ranks), run,
                diagnosis);
}

}  // namespace ringfault::doctor
