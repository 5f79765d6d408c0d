#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "ringfault/cli/node_arguments.hpp"
#include "ringfault/cli/print/lines.hpp"
#include "ringfault/cli/print/node_report.hpp"
#include "ringfault/cli/selftest_flags.hpp"
#include "ringfault/cluster/admission.hpp"
#include "ringfault/core/json_number.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kCordonHelp{
    "node cordon", "NODE... ",
    "Tells the scheduler to keep new work off each node. Work that already runs there goes on.\n"
    "A NODE is a node's name or a GPU's UUID. Without --execute, nothing is changed.",
    "  ringfault node cordon gpu-7 --scheduler slurm --reason 'outvoted in step 40'\n"
    "  ringfault node cordon gpu-7 --scheduler kubernetes --alarms alarms.jsonl --execute\n"};

constexpr Arguments::Help kUncordonHelp{
    "node uncordon", "NODE... ",
    "Lets each cordoned node take work again, without testing it. To test a node first, use\n"
    "'ringfault node admit'. Without --execute, nothing is changed.",
    "  ringfault node uncordon gpu-7 --scheduler slurm --execute\n"};

constexpr Arguments::Help kReplaceHelp{
    "node replace", "NODE... ",
    "Cordons each node, and has HyperPod replace it. That destroys the node's disks and cannot\n"
    "be undone, so you must give either --checkpoint or --no-checkpoint. Without --execute,\n"
    "nothing is changed.",
    "  ringfault node replace ip-10-1-2-3 --scheduler hyperpod-slurm --checkpoint /fsx/run\n"
    "  ringfault node replace hyperpod-i-0123456789abcdef0 --scheduler hyperpod-api \\\n"
    "      --cluster training --no-checkpoint --execute\n"};

constexpr Arguments::Help kAdmitHelp{
    "node admit", "NODE ",
    "Waits until a new or repaired node is Ready, and runs the selftest on it, with a burn-in.\n"
    "If the node passes, it is uncordoned. If it fails, it is cordoned and the exit status is\n"
    "1. Without --execute, nothing is changed.\n"
    "\n"
    "Run this on the node itself, or give after -- a command that starts ringfault there. In\n"
    "that command, {node} stands for the node's name.",
    "  ringfault node admit gpu-7 --scheduler slurm --wait 30min --execute -- ssh {node} "
    "ringfault\n"};

ExitStatus report_node_outcomes(const Arguments& arguments,
                                const std::vector<cluster::Outcome>& outcomes) {
  if (arguments.has("json")) {
    cluster::Json json{{"dry_run", !arguments.has("execute")}};
    for (const cluster::Outcome& outcome : outcomes) json["actions"].push_back(outcome.to_json());
    fmt::print("{}\n", dumped(json));
  } else {
    print_node_outcomes(outcomes);
    if (!arguments.has("execute"))
      print_line("dry run", "nothing was changed; add --execute to make these changes");
  }
  std::fflush(stdout);
  const ExitStatus status = exit_status_of(outcomes);
  for (const cluster::Outcome& outcome : outcomes) {
    if (!outcome.succeeded()) fmt::print(stderr, "ringfault: {}\n", printable(outcome.summary()));
  }
  return status;
}

ExitStatus act_on_nodes(const Arguments& arguments, cluster::Request request) {
  if (arguments.operands().empty()) arguments.fail("expected a node's name or a GPU's UUID");
  const cluster::Fleet fleet = fleet_of(arguments, request.action);
  request.targets = targets_of(arguments, fleet.settings());
  return report_node_outcomes(arguments, fleet.act(request));
}

std::vector<cluster::Needed> checkpoints_to_keep(const Arguments& arguments) {
  if (arguments.has("checkpoint") == arguments.has("no-checkpoint")) {
    arguments.fail(
        "replacing a node destroys its disks, so give either --checkpoint with what the job "
        "resumes from, or --no-checkpoint");
  }
  std::vector<cluster::Needed> needed;
  for (const std::string& path : arguments.texts("checkpoint")) {
    std::error_code error;
    if (std::filesystem::is_empty(path, error) || error) {
      throw InputError(fmt::format(
          "{}: {} on this machine, so the checkpoint may lie only on the node; copy it first", path,
          error ? "cannot be read" : "is empty"));
    }
    needed.push_back({"the checkpoint", path});
  }
  return needed;
}

}  // namespace

ExitStatus node_cordon_command(const std::vector<std::string>& words) {
  Arguments arguments(kCordonHelp);
  add_node_flags(arguments, cluster::Action::cordon);
  if (!arguments.parse(words)) return ExitStatus::ran;
  return act_on_nodes(arguments, {.action = cluster::Action::cordon});
}

ExitStatus node_uncordon_command(const std::vector<std::string>& words) {
  Arguments arguments(kUncordonHelp);
  add_node_flags(arguments, cluster::Action::uncordon);
  arguments.add_switch("force", "also undo a cordon that ringfault did not set");
  if (!arguments.parse(words)) return ExitStatus::ran;
  return act_on_nodes(arguments,
                      {.action = cluster::Action::uncordon, .force = arguments.has("force")});
}

ExitStatus node_replace_command(const std::vector<std::string>& words) {
  Arguments arguments(kReplaceHelp);
  add_node_flags(arguments, cluster::Action::replace);
  arguments.add_option("cluster", "NAME",
                       "the HyperPod cluster's name or ARN, which hyperpod-api needs");
  arguments.add_repeated("checkpoint", "PATH",
                         "a file or folder that the job resumes from, and that must survive the "
                         "node; may be repeated");
  arguments.add_switch("no-checkpoint", "confirm that nothing on the node's disks is needed");
  if (!arguments.parse(words)) return ExitStatus::ran;
  return act_on_nodes(
      arguments, {.action = cluster::Action::replace, .needed = checkpoints_to_keep(arguments)});
}

ExitStatus node_admit_command(const std::vector<std::string>& words) {
  Arguments arguments(kAdmitHelp);
  add_node_flags(arguments, cluster::Action::admit);
  arguments.add_option("wait", "TIME",
                       "wait this long for the node to be Ready (default: do not wait)");
  arguments.add_option("device", "KIND", "test cuda, cpu or cuda-emulated (default: cuda)");
  arguments.add_option("duration", "TIME",
                       "run the burn-in for this long (default for cuda: 10min)");
  arguments.add_option("selftest-timeout", "TIME",
                       "give the selftest this long to end (default: 10min more than its burn-in)");
  add_selftest_flags(arguments);
  const auto dashes = std::ranges::find(words, "--");
  if (!arguments.parse({words.begin(), dashes})) return ExitStatus::ran;
  if (arguments.operands().size() != 1) arguments.fail("expected one node");

  cluster::Admission admission;
  if (dashes != words.end()) admission.launcher.assign(dashes + 1, words.end());
  admission.device = lowercase(arguments.text("device").value_or(admission.device));
  if (admission.device != "cuda" && admission.device != "cpu" &&
      admission.device != "cuda-emulated") {
    arguments.fail("--device must be cuda, cpu or cuda-emulated, not '" + admission.device + "'");
  }
  const SelftestFlags flags = read_selftest_flags(arguments);
  admission.gpus = flags.gpus;
  admission.without = flags.without;
  admission.wait = arguments.duration_or_zero("wait").value_or(admission.wait);
  admission.burn_in =
      arguments.duration("duration")
          .value_or(admission.device == "cuda" ? admission.burn_in : Duration::zero());
  admission.selftest_deadline =
      arguments.duration("selftest-timeout").value_or(admission.burn_in + std::chrono::minutes(10));
  if (admission.selftest_deadline <= admission.burn_in) {
    arguments.fail("--selftest-timeout must be longer than the burn-in, which takes " +
                   format_duration(admission.burn_in) + "; --duration sets that");
  }
  // If srun has started one admission on each node, their selftests must not join as a fleet.
  setenv("RINGFAULT_LAUNCHER", "none", 1);
  const cluster::Fleet fleet = fleet_of(arguments, cluster::Action::admit);
  return report_node_outcomes(
      arguments, cluster::admit(fleet, targets_of(arguments, fleet.settings()).front(), admission));
}

}  // namespace ringfault::cli
