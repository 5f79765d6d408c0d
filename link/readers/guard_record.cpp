#include "ringfault/link/readers/guard_record.hpp"

#include <algorithm>

#include "ringfault/core/error.hpp"
#include "ringfault/link/readers/input/pattern.hpp"
#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {

void read_title(std::string_view line, GuardRecord& record) {
  if (number_after(line, "format") > 1) throw InputError("needs a later ringfault");
  const auto title = match(line, "format 1, run {run...}, rank {rank} of {ranks}, {device...}");
  const auto rank = title ? index_of((*title)["rank"], 1e9) : std::nullopt;
  const auto ranks = title ? index_of((*title)["ranks"], 1e9) : std::nullopt;
  if (!title || !rank || !ranks || *rank >= *ranks || (*title)["run"].empty())
    throw InputError("its title is not as the guard writes it");
  if (!record.run.empty() && record.run != (*title)["run"])
    throw InputError("has the step times of several runs; give the guard's files as they are");
  record.run = (*title)["run"];
  record.ranks = static_cast<int>(*ranks);
  record.devices[static_cast<int>(*rank)] = (*title)["device"].substr(0, 200);
}

void add_or_join(Run run, std::vector<Run>& runs) {
  const auto is_same = [&](const Run& other) { return other.guard.run == run.guard.run; };
  const auto joined = run.guard.run.empty() ? runs.end() : std::ranges::find_if(runs, is_same);
  if (joined == runs.end()) {
    runs.push_back(std::move(run));
    return;
  }
  const std::string folder = std::filesystem::path(run.name).parent_path();
  joined->name = folder.empty() ? run.guard.run : folder;
  joined->guard.devices.merge(run.guard.devices);
  joined->rank_times.insert(joined->rank_times.end(), run.rank_times.begin(), run.rank_times.end());
  // The ranks end a step together, so the first file's time of each step stands for all.
  std::vector<StepRecord> steps;
  std::ranges::set_union(joined->steps, run.steps, std::back_inserter(steps), {}, &StepRecord::step,
                         &StepRecord::step);
  joined->steps = std::move(steps);
}

}  // namespace ringfault::readers
