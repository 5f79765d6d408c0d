#include "ringfault/campaign/campaign.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/campaign/scoring/judging.hpp"

namespace ringfault {
namespace {

class CampaignRun {
 public:
  CampaignRun(const CampaignPlan& plan, Shard shard, Crew& crew, Journal* journal,
              const CampaignHooks& hooks)
      : plan_(plan),
        crew_(crew),
        journal_(journal),
        hooks_(hooks),
        first_(crew.local_workers().front()),
        facts_{shard, first_.backend->name(), first_.backend->exact()} {}

  CampaignFacts run() {
    // While the machine is otherwise idle.
    for (const CheckPlan& check : plan_.run.checks) {
      if (!crew_.leads() || plan_.cost_steps == 0) break;
      hooks_.progress("timing the checks", std::ssize(facts_.costs), std::ssize(plan_.run.checks));
      facts_.costs.push_back(measure_cost(plan_.run.training, check, plan_.cost_steps,
                                          first_.machine(), hooks_.between_steps));
    }
    const Stopwatch watch;
    const Baseline baseline = find_baseline();
    if (journal_ != nullptr) hold_against_journal(baseline.record);
    for (Worker& worker : crew_.local_workers())
      worker.runner.emplace(plan_, baseline, worker.machine());
    const std::vector<std::int64_t> trials = by_step(missing(Unit::trial, plan_.trials, 1));
    share_out("trials", Unit::trial, trials, {});
    if (!trials.empty())
      facts_.trials_per_second = static_cast<double>(trials.size()) / watch.elapsed().count();
    repeat_a_sample();
    compare_fault_free_runs(baseline);
    for (Worker& worker : crew_.local_workers()) worker.runner.reset();
    share_out("fault-free runs", Unit::clean_run, missing(Unit::clean_run, plan_.clean_runs(), 1),
              {});
    facts_.baseline = baseline.record;
    facts_.notes = plan_.run.training.notes;
    add_caveats(baseline.record);
    facts_.notes.insert(facts_.notes.end(), crew_.notes().begin(), crew_.notes().end());
    return std::move(facts_);
  }

 private:
  Baseline find_baseline() {
    std::set<Step> ends;
    for (std::int64_t number = facts_.shard.index; number < plan_.trials;
         number += facts_.shard.count) {
      ends.insert(plan_.step_of(number) + plan_.horizon);
    }
    // The other workers have nothing to do yet, so their cores take the ranks.
    ThreadPool pool(static_cast<int>(
        std::min<std::size_t>(crew_.local_workers().size(), plan_.run.training.cluster.ranks())));
    ThreadTransport transport(pool);
    Step step = 0;
    Baseline baseline(plan_, {*first_.backend, transport, pool}, ends, [&] {
      hooks_.between_steps();
      hooks_.progress("fault-free run", step++, plan_.run.training.steps);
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
    if (plan_.run.recovery.enabled) {
      facts_.notes.emplace_back(
          "with recovery on, the first alarm hides the fault from the other checks, and damage is "
          "what recovery left");
    }
    note_blind_starts(plan_.outline().checks, baseline, facts_.notes);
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
                             [&](std::int64_t number) { return plan_.step_of(number); });
    return numbers;
  }

  void share_out(const char* task, Unit unit, const std::vector<std::int64_t>& numbers,
                 const std::vector<std::string>& avoid) {
    std::int64_t done = 0;
    const auto work = [&](Worker& worker, std::int64_t number) {
      CampaignRecord record = unit == Unit::clean_run
                                  ? run_clean(plan_, number, worker.machine(), hooks_.between_steps)
                                  : worker.runner->run(number, hooks_.between_steps);
      record.device = worker.name;
      return record;
    };
    crew_.share_out(numbers, avoid, work, [&](const CampaignRecord& record) {
      journal_->add(unit, record);
      hooks_.progress(task, ++done, std::ssize(numbers));
    });
  }

  void repeat_a_sample() {
    const std::vector<std::int64_t> numbers =
        by_step(missing(Unit::repeat, plan_.trials, plan_.repeat_every));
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
    for (const Worker& worker : crew_.local_workers()) {
      const auto step = worker.runner->first_difference();
      if (step)
        found.push_back(fmt::format("a repeat of the fault-free run differs from step {} on {}",
                                    *step, worker.name));
    }
    const std::vector<std::string> elsewhere = crew_.gather(found.empty() ? "" : found.front());
    const std::vector<std::string> fingerprints = crew_.gather(baseline.record.fingerprint);
    const std::vector<std::string> names = crew_.gather(first_.name);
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

  const CampaignPlan& plan_;
  Crew& crew_;
  Journal* journal_;
  const CampaignHooks& hooks_;
  Worker& first_;
  CampaignFacts facts_;
};

}  // namespace

CampaignFacts run_campaign(const CampaignPlan& plan, Shard shard, Crew& crew, Journal* journal,
                           const CampaignHooks& hooks) {
  return CampaignRun(plan, shard, crew, journal, hooks).run();
}

}  // namespace ringfault
