#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/cli/commands/run_suite.hpp"
#include "ringfault/cli/interrupt.hpp"
#include "ringfault/cli/print/node_report.hpp"
#include "ringfault/cli/print/timeline.hpp"
#include "ringfault/cli/print/verdict.hpp"
#include "ringfault/cli/stored_scenario.hpp"
#include "ringfault/core/json_input.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/results/hdf5_reader.hpp"
#include "ringfault/run/job_process.hpp"
#include "ringfault/run/run.hpp"
#include "ringfault/run/run_file.hpp"
#include "ringfault/run/run_json.hpp"
#include "ringfault/testing/suite/job_operations.hpp"
#include "ringfault/testing/suite/link_case.hpp"
#include "ringfault/testing/suite/run_account.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kRunHelp{
    "run", "SCENARIO... ",
    "Trains a model on several ranks, with the faults, checks and recovery that the scenario\n"
    "describes. It then compares the final weights with those of a run without faults.\n"
    "\n"
    "A SCENARIO is a TOML file, or a name that 'ringfault scenarios' lists. With several\n"
    "scenarios, or a folder of them, it prints one line for each. The exit status is 1 if a\n"
    "scenario's [expect] table is not met, or if a job without injected faults had to stop.",
    "  ringfault run bad-gpu\n"
    "  ringfault run bad-gpu --set data.path=corpus.txt --set faults.0.bit=3\n"
    "  ringfault run bad-gpu --json --out run.h5\n"
    "  ringfault run bad-gpu --set train.checkpoint_dir=kept --resume\n"
    "  ringfault run reported --junit report.xml\n"};

// A script that resumes whatever it finds may find the run finished.
bool is_finished(const Arguments& arguments, const RunConfig& config) {
  const std::string out = arguments.text("out").value_or("");
  if (!arguments.has("resume") || arguments.has("force") || !std::filesystem::is_regular_file(out))
    return false;
  const Hdf5Reader file(out);
  const auto summary = try_parse_json(file.text("summary"));
  const auto goes_on = "/stopped/prepared/step"_json_pointer;
  return !summary.contains(goes_on) &&
         resolves_to(file.text("scenario"), out, config.resolved_scenario,
                     [](Document& stored) { return RunConfig::read(stored).resolved_scenario; });
}

bool has_checkpoints(const CheckpointConfig& config) {
  if (!config.folder) return false;
  std::error_code missing;
  return std::ranges::any_of(std::filesystem::directory_iterator(*config.folder, missing),
                             [](const std::filesystem::directory_entry& entry) {
                               return CheckpointConfig::is_checkpoint_name(entry.path().filename());
                             });
}

bool have_same_bytes(const std::filesystem::path& one, const std::filesystem::path& other) {
  std::ifstream first(one, std::ios::binary), second(other, std::ios::binary);
  using Bytes = std::istreambuf_iterator<char>;
  return first && second && std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

// The files that --out and --save-weights name, opened before the work starts.
struct Outputs {
  Outputs(const Arguments& arguments, const RunConfig& config)
      : weights_path(arguments.text("save-weights").value_or("")) {
    const auto results_path = arguments.text("out");
    arguments.require_distinct({"out", "save-weights"});
    for (const auto& path : {results_path, arguments.text("save-weights")}) {
      if (path && arguments.has("resume")) OutputFile::remove_leftovers(*path);
    }
    const bool finished = is_finished(arguments, config);
    if (finished) {
      print_notes({"the run had finished, and the files that it wrote are left as they are"});
    } else if (results_path) {
      results.emplace(*results_path, arguments.overwrite(), config);
    }
    const bool weights_exist = std::filesystem::exists(weights_path);
    if (!arguments.has("save-weights") || (finished && weights_exist)) return;
    may_be_saved = weights_exist && arguments.has("resume") && !arguments.has("force") &&
                   has_checkpoints(config.training.checkpoints);
    weights.emplace(weights_path, may_be_saved ? Overwrite::allow : arguments.overwrite());
  }

  void commit(RunResult& result) {
    if (may_be_saved && weights && !have_same_bytes(weights_path, weights->partial_path()))
      throw InputError(weights_path +
                       ": already exists, and holds other weights; pass --force to overwrite it");
    if (weights) weights->commit();
    if (!results) return;
    if (!results->has_all_steps())
      print_notes({result.notes.emplace_back(
          "the results lack steps from before the restart, whose journal is not there")});
    results->commit(result);
  }

  std::string weights_path;
  // The weights exist, and this run may have written them before it was stopped.
  bool may_be_saved = false;
  std::optional<RunFile> results;
  std::optional<OutputFile> weights;
};

void report_result(const Arguments& arguments, const RunConfig& config, const RunResult& result,
                   const std::vector<cluster::Outcome>& actions) {
  if (arguments.has("json")) {
    const std::string json = to_json(config, result);
    fmt::print("{}\n", config.operations.nodes ? with_node_actions(json, actions) : json);
  } else {
    if (!actions.empty()) fmt::print("\n");
    print_node_outcomes(actions);
    print_verdict(config, result);
  }
  std::fflush(stdout);
  for (const std::string& complaint : unmet_expectations(result))
    fmt::print(stderr, "ringfault: {}: {}\n", printable(arguments.operands().front()), complaint);
}

std::string hardware_of(JobProcess& job) {
  const JobInfo& where = job.info();
  std::string hardware = job.machine().backend.description();
  if (where.processes.empty()) return hardware;
  const std::string nccl = where.nccl ? fmt::format("NCCL {}{} and ", where.nccl->version,
                                                    where.nccl->native ? "'s own all-reduce" : "")
                                      : "";
  return fmt::format("{} in {} processes, over {}{}", hardware, where.processes.size(), nccl,
                     where.transport);
}

RunOptions options_of(const Arguments& arguments, JobProcess& job) {
  return {.observers = {&job},
          .overwrite = arguments.overwrite(),
          .save_weights = arguments.has("save-weights"),
          .resume = arguments.has("resume"),
          .machines = job.machines(),
          .node_names = job.node_names(),
          .trust_nodes = arguments.has("trust-nodes")};
}

cluster::Mode mode_of(const Arguments& arguments, const RunConfig& config, bool injected) {
  if (!arguments.has("execute") && !arguments.has("drill")) return cluster::Mode::dry_run;
  if (!config.operations.nodes) {
    arguments.fail("to act on nodes, the scenario needs a [nodes] table with their scheduler");
  }
  if (injected && !arguments.has("drill")) {
    arguments.fail(
        std::string(config.faults.empty() ? "RINGFAULT_FAULTS" : "the scenario") +
        " injects faults, so --execute would take out a healthy node; pass --drill if that is the "
        "idea");
  }
  return cluster::Mode::execute;
}

bool awaits_restart(const RunConfig& config, const RunResult& result) {
  return result.stop && result.stop->prepared &&
         config.recovery.no_spare == RecoveryConfig::NoSpare::restart;
}

// The run as the one process sees it that prints and writes.
ExitStatus lead(const Arguments& arguments, const RunConfig& config, JobProcess& job) {
  print_notes(config.training.notes);
  print_notes(job.info().notes);
  InterruptWatch interrupts;
  job.while_waiting(InterruptWatch::check);
  Outputs outputs(arguments, config);
  Timeline timeline(config, hardware_of(job), !arguments.has("json"));
  const bool injected = injects_faults(config, job);
  Operations operations =
      operations_of(config, job, mode_of(arguments, config, injected), print_note);
  RunOptions options = options_of(arguments, job);
  options.observers.insert(options.observers.end(), {&operations, &timeline, &interrupts});
  if (outputs.weights) options.weights_file = &outputs.weights->file();
  if (outputs.results) options.observers.push_back(&*outputs.results);

  RunResult result = run(config, job.machine(), options);
  job.gather_transports();
  result.info = job.info();
  timeline.finish();
  const bool restart = awaits_restart(config, result);
  if (restart) {
    result.expectations.clear();
  } else {
    outputs.commit(result);
  }
  // The others must neither time out behind a slow tool, nor be on a node that is being replaced.
  const bool release_first = operations.is_busy();
  if (release_first) job.finish();
  std::vector<cluster::Needed> results;
  for (const char* option : {"out", "save-weights"}) {
    if (const auto path = arguments.text(option)) results.push_back({"the result", *path});
  }
  report_result(arguments, config, result, operations.finish(results));
  if (!release_first) job.finish();
  if (restart)
    throw RunError(result.stop.value_or(Stop{}).reason + "; start the job again with --resume");
  // With injected faults or an [expect], that the job stops is a result like any other.
  const bool is_experiment = injected || !result.expectations.empty();
  if (result.stop && (!is_experiment || arguments.has("execute"))) return ExitStatus::failed;
  return result.meets_expectations() ? ExitStatus::ran : ExitStatus::failed;
}

}  // namespace

ExitStatus run_command(const std::vector<std::string>& words) {
  Arguments arguments(kRunHelp);
  arguments.add_scenario_flags();
  arguments.add_option("save-weights", "FILE",
                       "write rank 0's final weights to this safetensors file");
  arguments.add_switch(
      "resume",
      "continue from the newest intact checkpoint in train.checkpoint_dir, if there is one");
  arguments.add_switch("trust-nodes", "let a resumed run use the machines that it blamed earlier");
  arguments.add_switch(
      "execute", "take blamed nodes out of the real cluster, as the scenario's [nodes] table says");
  arguments.add_switch(
      "drill", "like --execute, but also if the faults are injected and the nodes are healthy");
  arguments.add_option("junit", "FILE.xml", "write each scenario's outcome to this JUnit XML file");
  if (!arguments.parse(words)) return ExitStatus::ran;
  if (is_suite(arguments)) return run_suite(arguments);
  Document scenario = arguments.scenario();
  if (is_link_case(scenario)) return run_lone_link_case(scenario, arguments);
  RunConfig config = RunConfig::read(scenario);
  if (config.faults.empty() && scenario.root().has("campaign")) {
    config.training.notes.emplace_back(
        "this run has no faults, because only `ringfault campaign` draws those of [campaign]");
  }
  JobProcess job(config.training, arguments.threads(), config.resolved_scenario);
  if (job.leads()) return lead(arguments, config, job);
  run(config, job.machine(), options_of(arguments, job));
  job.gather_transports();
  job.finish();
  return ExitStatus::ran;
}

}  // namespace ringfault::cli
