#include "ringfault/cli/suite/run_case.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ringfault/cli/interrupt.hpp"
#include "ringfault/cli/print/verdict.hpp"
#include "ringfault/cli/run_operations.hpp"
#include "ringfault/cli/scenario_library.hpp"
#include "ringfault/cli/suite/link_case.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/run/job_process.hpp"
#include "ringfault/run/run.hpp"
#include "ringfault/run/run_json.hpp"

namespace ringfault::cli {
namespace {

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

void train_case(Document& scenario, const Arguments& arguments, CaseResult& outcome) {
  const RunConfig config = RunConfig::read(scenario);
  JobProcess job(config.training, arguments.threads(), config.resolved_scenario);
  InterruptWatch interrupts;
  Operations operations = operations_of(arguments, config, job);
  const RunResult result =
      run(config, job.machine(),
          {.observers = {&job, &operations, &interrupts}, .overwrite = arguments.overwrite()});
  const std::vector<cluster::Outcome> actions = finish_operations(arguments, operations);
  for (const auto* notes : {&config.training.notes, &job.info().notes, &result.notes}) {
    for (const std::string& note : *notes) print_notes({outcome.path + ": " + note});
  }
  outcome.summary = summary_of(config, result);
  outcome.problems = problems_of(config, result);
  if (result.expectations.empty()) outcome.untested = CaseResult::kExpectsNothing;
  outcome.url = config.report ? config.report->url : "";
  outcome.json = to_json(config, result);
  if (config.operations.nodes) outcome.json = with_node_actions(outcome.json, actions);
}

}  // namespace

CaseResult run_case(const std::string& path, const Arguments& arguments) {
  const Stopwatch watch;
  CaseResult outcome{path};
  try {
    Document scenario = Document::load(find_scenario(path, "run"));
    for (const std::string& change : arguments.texts("set")) scenario.set(change);
    if (is_link_case(scenario)) {
      run_link_case(scenario, outcome);
    } else {
      train_case(scenario, arguments, outcome);
    }
    if (!outcome.problems.empty()) outcome.status = ExitStatus::failed;
  } catch (const InputError& error) {
    outcome = {path, ExitStatus::bad_input, "", {error.what()}};
  } catch (const std::exception& error) {
    InterruptWatch::check();
    outcome = {path, ExitStatus::could_not_run, "", {error.what()}};
  }
  outcome.seconds = watch.elapsed().count();
  return outcome;
}

}  // namespace ringfault::cli
