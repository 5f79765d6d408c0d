#include "ringfault/campaign/campaign.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/campaign/scoring/judging.hpp"

namespace ringfault {
namespace {

class CampaignRun {
 public:
  CampaignRun(const CampaignConfig& config, Shard shard, TrialWorkers& workers, Journal* journal,
              const CampaignHooks& hooks)
      : config_(config),
        workers_(workers),
        journal_(journal),
        hooks_(hooks),
        first_(workers.local_workers().front()),
        facts_{shard, first_.backend->name(), first_.backend->exact()} {}

  CampaignFacts run() {
    // While the machine is otherwise idle.
    if (workers_.leads()) {
      measure_costs(config_, *first_.backend, facts_, hooks_.between_steps,
                    [&](std::int64_t done, std::int64_t all) {
                      hooks_.progress("timing the checks", done, all);
                    });
    }

    const Stopwatch watch;
    const Baseline baseline = find_baseline();
    if (journal_ != nullptr) hold_against_journal(baseline.record);
    for (Worker& worker : workers_.local_workers())
      worker.runner.emplace(config_, baseline, worker.machine());
    const std::vector<std::int64_t> trials = by_step(missing(Unit::trial, config_.trials, 1));
    share_out("trials", Unit::trial, trials, {});
    if (!trials.empty())
      facts_.trials_per_second = static_cast<double>(trials.size()) / watch.elapsed().count();
    repeat_a_sample();
    compare_fault_free_runs(baseline);
    for (Worker& worker : workers_.local_workers()) worker.runner.reset();
    share_out("fault-free runs", Unit::clean_run, missing(Unit::clean_run, config_.clean_runs(), 1),
              {});
    facts_.baseline = baseline.record;
    facts_.notes = config_.run.training.notes;
    add_caveats(baseline.record);
    for (const std::size_t check : baseline.still_learning) {
      facts_.notes.push_back(config_.compared.checks[check].label +
                             " had too little history to judge some trials, which lowers the share "
                             "that it sees; raise "
                             "train.steps or shorten its window");
    }
    facts_.notes.insert(facts_.notes.end(), workers_.notes().begin(), workers_.notes().end());
    return std::move(facts_);
  }

 private:
  Baseline find_baseline() {
    std::set<Step> ends;
    for (std::int64_t number = facts_.shard.index; number < config_.trials;
         number += facts_.shard.count) {
      ends.insert(config_.step_of(number) + config_.horizon);
    }
    // The other workers have nothing to do yet, so their cores take the ranks.
    ThreadPool pool(static_cast<int>(std::min<std::size_t>(workers_.local_workers().size(),
                                                           config_.run.training.cluster.ranks())));
    ThreadTransport transport(pool);
    Step step = 0;
    Baseline baseline(config_, {*first_.backend, transport, pool}, ends, [&] {
      hooks_.between_steps();
      hooks_.progress("fault-free run", step++, config_.run.training.steps);
    });
    baseline.record.device = first_.name;
    return baseline;
  }

  // The journal's identity cannot tell whether a weights file or the arithmetic has changed.
  void hold_against_journal(const CampaignRecord& baseline) {
    if (!journal_->has(Unit::baseline, 0)) return journal_->add(Unit::baseline, baseline);
    const CampaignRecord before = journal_->get(Unit::baseline, 0);
    if (before.fingerprint == baseline.fingerprint) return;
    throw InputError(fmt::format(
        "the fault-free run on {} is not the one that this campaign began with on {}. Unless "
        "model.weights or the type of GPU has changed, suspect real corruption. To start again, "
        "pass --force without --resume",
        baseline.device, before.device));
  }

  void add_caveats(const CampaignRecord& baseline) {
    if (facts_.shard.count > 1) facts_.notes.emplace_back(kOneShard);
    if (config_.run.recovery.enabled) {
      facts_.notes.emplace_back(
          "with recovery on, the first alarm hides the fault from the other checks, and damage is "
          "what recovery left");
    }
    note_blind_starts(config_.outline().checks, baseline, facts_.notes);
  }

  // Every nth of this shard's, unless the journal has it.
  std::vector<std::int64_t> missing(Unit unit, std::int64_t count, std::int64_t nth) const {
    std::vector<std::int64_t> numbers;
    const std::int64_t stride =
        facts_.shard.count * std::min(nth, std::max<std::int64_t>(count, 1));
    for (std::int64_t number = facts_.shard.index; journal_ != nullptr && number < count;
         number += stride) {
      if (!journal_->has(unit, number)) numbers.push_back(number);
    }
    return numbers;
  }

  std::vector<std::int64_t> by_step(std::vector<std::int64_t> numbers) const {
    std::ranges::stable_sort(numbers, {},
                             [&](std::int64_t number) { return config_.step_of(number); });
    return numbers;
  }

  void share_out(const char* task, Unit unit, const std::vector<std::int64_t>& numbers,
                 const std::vector<std::string>& avoid) {
    std::int64_t done = 0;
    const auto work = [&](Worker& worker, std::int64_t number) {
      CampaignRecord record =
          unit == Unit::clean_run
              ? run_clean(config_, number, worker.machine(), hooks_.between_steps)
              : worker.runner->run(number, hooks_.between_steps);
      record.device = worker.name;
      return record;
    };
    workers_.share_out(numbers, avoid, work, [&](const CampaignRecord& record) {
      journal_->add(unit, record);
      hooks_.progress(task, ++done, std::ssize(numbers));
    });
  }

  void repeat_a_sample() {
    const std::vector<std::int64_t> numbers =
        by_step(missing(Unit::repeat, config_.trials, config_.repeat_every));
    std::vector<std::string> first_ran_on;
    first_ran_on.reserve(numbers.size());
    for (const std::int64_t number : numbers)
      first_ran_on.push_back(journal_->get(Unit::trial, number).device);
    share_out("repeating a sample", Unit::repeat, numbers, first_ran_on);
    if (journal_ == nullptr) return;
    journal_->for_each(Unit::repeat, [&](CampaignRecord&& again) {
      const CampaignRecord first = journal_->get(Unit::trial, again.number);
      const auto hardware = [](const std::string& name) { return name.substr(0, name.rfind(',')); };
      ++facts_.repeated_trials;
      facts_.repeated_elsewhere += hardware(first.device) != hardware(again.device) ? 1 : 0;
      if (outcome_fingerprint(first) == outcome_fingerprint(again)) return;
      facts_.suspected_corruption.push_back(
          fmt::format("trial {} has one outcome on {}, and another on {}", first.number,
                      first.device, again.device));
    });
  }

  void compare_fault_free_runs(const Baseline& baseline) {
    std::vector<std::string> found;
    for (const Worker& worker : workers_.local_workers()) {
      const auto step = worker.runner->first_difference();
      if (step)
        found.push_back(fmt::format("a repeat of the fault-free run differs from step {} on {}",
                                    *step, worker.name));
    }
    const std::vector<std::string> elsewhere = workers_.gather(found.empty() ? "" : found.front());
    const std::vector<std::string> fingerprints = workers_.gather(baseline.record.fingerprint);
    const std::vector<std::string> names = workers_.gather(first_.name);
    facts_.processes = static_cast<int>(names.size());
    for (std::size_t process = 1; process < names.size(); ++process) {
      if (!elsewhere[process].empty()) found.push_back(elsewhere[process]);
      if (fingerprints[process] == fingerprints.front()) continue;
      found.push_back(
          fmt::format("the fault-free run differs between {} and {}, unless their files do",
                      names.front(), names[process]));
    }
    facts_.suspected_corruption.insert(facts_.suspected_corruption.end(), found.begin(),
                                       found.end());
  }

  const CampaignConfig& config_;
  TrialWorkers& workers_;
  Journal* journal_;
  const CampaignHooks& hooks_;
  Worker& first_;
  CampaignFacts facts_;
};

}  // namespace

CampaignFacts run_campaign(const CampaignConfig& config, Shard shard, TrialWorkers& workers,
                           Journal* journal, const CampaignHooks& hooks) {
  return CampaignRun(config, shard, workers, journal, hooks).run();
}

}  // namespace ringfault
