#include "ringfault/testing/suite/run_case.hpp"

#include <fmt/format.h>

#include "ringfault/core/text.hpp"
#include "ringfault/run/job_process.hpp"
#include "ringfault/run/run.hpp"
#include "ringfault/run/run_json.hpp"
#include "ringfault/testing/suite/job_operations.hpp"
#include "ringfault/testing/suite/link_case.hpp"
#include "ringfault/testing/suite/run_account.hpp"
#include "ringfault/testing/suite/scenario_library.hpp"

namespace ringfault {
namespace {

struct InterruptCheck final : RunObserver {
  explicit InterruptCheck(const CaseOptions& options) : check(options.check_interrupt) {}
  void on_step(const StepRecord& /*record*/) override { check(); }
  void on_fault_free_step(Step /*step*/) override { check(); }

  std::function<void()> check;
};

std::string summary_of(const RunConfig& config, const RunResult& result) {
  std::vector<std::string> parts{"no alarm"};
  if (const Alarm* alarm = result.first_alarm()) {
    parts = {fmt::format("{} in step {}", alarm->check, alarm->step)};
    if (!alarm->nodes.empty()) parts.front() += " blames " + numbered("node", alarm->nodes);
    if (result.hardware() == Hardware::cleared) parts.front() += ", hardware cleared";
  }
  for (const Symptom& symptom : result.symptoms) {
    if (symptom.name != "latency") parts.push_back(describe_symptom(symptom));
  }
  if (parts.size() == 1) parts.push_back("damage " + name_of(result.damage));
  for (const std::string& idle : idle_faults(config, result)) parts.push_back(idle);
  if (config.report)
    parts.push_back(fmt::format("{} on {}", ran_on(config, result), result.device));
  return fmt::format("{}", fmt::join(parts, "; "));
}

// A fault that did nothing comes first, or the rest would read as a check's miss.
std::vector<std::string> problems_of(const RunConfig& config, const RunResult& result) {
  std::vector<std::string> problems = unmet_expectations(result);
  if (problems.empty()) return problems;
  const std::vector<std::string> idle = idle_faults(config, result);
  problems.insert(problems.begin(), idle.begin(), idle.end());
  return problems;
}

void train_case(Document& scenario, const CaseOptions& options, CaseResult& outcome) {
  const RunConfig config = RunConfig::read(scenario);
  JobProcess job(config.training, options.threads, config.resolved_scenario);
  InterruptCheck interrupts(options);
  Operations operations = operations_of(config, job, cluster::Mode::dry_run, options.note);
  const RunResult result =
      run(config, job.machine(),
          {.observers = {&job, &operations, &interrupts}, .overwrite = options.overwrite});
  const std::vector<cluster::Outcome> actions = operations.finish({});
  for (const auto* notes : {&config.training.notes, &job.info().notes, &result.notes}) {
    for (const std::string& note : *notes) options.note(outcome.path + ": " + note);
  }
  outcome.summary = summary_of(config, result);
  outcome.problems = problems_of(config, result);
  if (result.expectations.empty()) outcome.untested = CaseResult::kExpectsNothing;
  outcome.url = config.report ? config.report->url : "";
  outcome.json = to_json(config, result);
  if (config.operations.nodes) outcome.json = with_node_actions(outcome.json, actions);
}

}  // namespace

CaseResult run_case(const std::string& path, const CaseOptions& options) {
  const Stopwatch watch;
  CaseResult outcome{path};
  try {
    Document scenario = Document::load(find_scenario(path, "run"));
    for (const std::string& change : options.changes) scenario.set(change);
    if (is_link_case(scenario)) {
      run_link_case(scenario, options, outcome, [](const auto&...) {});
    } else {
      train_case(scenario, options, outcome);
    }
    if (!outcome.problems.empty()) outcome.status = ExitStatus::failed;
  } catch (const InputError& error) {
    outcome = {path, ExitStatus::bad_input, "", {error.what()}};
  } catch (const std::exception& error) {
    options.check_interrupt();
    outcome = {path, ExitStatus::could_not_run, "", {error.what()}};
  }
  outcome.seconds = watch.elapsed().count();
  return outcome;
}

}  // namespace ringfault
