#include <fmt/core.h>

#include <cstdio>

#include "ringfault/campaign/job.hpp"
#include "ringfault/campaign/run.hpp"
#include "ringfault/campaign/run_file.hpp"
#include "ringfault/campaign/run_json.hpp"
#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/cli/interrupt.hpp"
#include "ringfault/cli/timeline.hpp"
#include "ringfault/cli/verdict.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kRunHelp{
    "run", "SCENARIO ",
    "Trains the scenario's model with its faults, checks and recovery, and compares the end with\n"
    "the fault-free run.",
    "  ringfault run scenarios/bad-gpu.toml\n"
    "  ringfault run scenarios/bad-gpu.toml --set data.path=corpus.txt --set faults.0.bit=3\n"
    "  ringfault run scenarios/bad-gpu.toml --json --out run.h5\n"};

// The files that --out and --save-weights name, opened before the work starts.
struct Outputs {
  Outputs(const Arguments& arguments, const RunPlan& plan) {
    const auto results_path = arguments.text("out");
    const auto weights_path = arguments.text("save-weights");
    arguments.require_distinct({"out", "save-weights"});
    if (results_path) results.emplace(*results_path, arguments.overwrite(), plan);
    if (weights_path) weights.emplace(*weights_path, arguments.overwrite());
  }

  std::optional<RunFile> results;
  std::optional<OutputFile> weights;
};

void report_result(const Arguments& arguments, const RunPlan& plan, const RunResult& result) {
  if (arguments.has("json")) {
    fmt::print("{}\n", to_json(plan, result));
  } else {
    print_verdict(plan, result);
  }
  std::fflush(stdout);
  for (const Expectation& expectation : result.expectations) {
    if (expectation.met()) continue;
    fmt::print(stderr, "ringfault: {}: expect.{} is not met: expected {}, got {}\n",
               printable(arguments.operands().front()), expectation.key, expectation.expected,
               expectation.actual);
  }
}

std::string hardware_of(Job& job) {
  const Whereabouts& where = job.whereabouts();
  std::string hardware = job.machine().backend.description();
  if (where.processes.empty()) return hardware;
  const std::string nccl = where.nccl ? fmt::format("NCCL {}{} and ", where.nccl->version,
                                                    where.nccl->native ? "'s own all-reduce" : "")
                                      : "";
  return fmt::format("{} in {} processes, over {}{}", hardware, where.processes.size(), nccl,
                     where.transport);
}

// The run as the one process sees it that prints and writes.
ExitStatus lead(const Arguments& arguments, const RunPlan& plan, Job& job) {
  print_notes(plan.training.notes);
  print_notes(job.whereabouts().notes);
  InterruptWatch interrupts;
  job.while_waiting(InterruptWatch::check);
  Outputs outputs(arguments, plan);
  Timeline timeline(plan, hardware_of(job), !arguments.has("json"));
  RunOptions options{.observers = {&job, &timeline, &interrupts},
                     .overwrite = arguments.overwrite(),
                     .save_weights = arguments.has("save-weights"),
                     .weights_file = outputs.weights ? &outputs.weights->file() : nullptr};
  if (outputs.results) options.observers.push_back(&*outputs.results);

  RunResult result = run(plan, job.machine(), options);
  job.take_stock();
  result.whereabouts = job.whereabouts();
  timeline.finish();
  if (outputs.weights) outputs.weights->commit();
  if (outputs.results) outputs.results->commit(result);
  report_result(arguments, plan, result);
  job.finish();
  return result.meets_expectations() ? ExitStatus::ran : ExitStatus::failed;
}

}  // namespace

ExitStatus run_command(const std::vector<std::string>& words) {
  Arguments arguments(kRunHelp);
  arguments.add_scenario_flags();
  arguments.add_option("save-weights", "FILE", "write rank 0's final weights as safetensors");
  if (!arguments.parse(words)) return ExitStatus::ran;
  Document scenario = arguments.scenario();
  const RunPlan plan = RunPlan::read(scenario);
  Job job(plan.training, arguments.threads(), plan.resolved_scenario);
  if (job.leads()) return lead(arguments, plan, job);
  run(plan, job.machine(), {.observers = {&job}, .save_weights = arguments.has("save-weights")});
  job.take_stock();
  job.finish();
  return ExitStatus::ran;
}

}  // namespace ringfault::cli
