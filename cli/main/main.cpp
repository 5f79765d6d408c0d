#include <fmt/core.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <new>

#include "ringfault/cli/commands.hpp"
#include "ringfault/cli/interrupt.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cli {
namespace {

struct Command {
  const char* name;
  const char* job;
  ExitStatus (*run)(const std::vector<std::string>&);
};

constexpr std::array kCommands{
    Command{"scenarios", "list the scenarios that come with ringfault", scenarios_command},
    Command{"new", "copy one of those scenarios into a file of your own", new_command},
    Command{"run", "train a model with injected faults, and show what the checks do", run_command},
    Command{"campaign", "inject many faults, and measure what each check catches",
            campaign_command},
    Command{"replay", "run one trial of a campaign again, and compare the bits", replay_command},
    Command{"thresholds",
            "choose checks and their thresholds from a campaign or from a job's scores",
            thresholds_command},
    Command{"report", "write one HTML page about results files", report_command},
    Command{"sim", "simulate the step time of a large job with bad links and checks", sim_command},
    Command{"plan", "choose a job's checks and checkpoints, and estimate their cost and the risk",
            plan_command},
    Command{"link fec", "work out how many frames a link loses at a bit error ratio",
            link_fec_command},
    Command{"link doctor", "find out whether a bad link slows a job, and which link it is",
            link_doctor_command},
    Command{"link watch", "record this machine's port counters, and serve them to Prometheus",
            link_watch_command},
    Command{"node cordon", "keep new work off a node", node_cordon_command},
    Command{"node uncordon", "let a cordoned node take work again", node_uncordon_command},
    Command{"node replace", "have HyperPod replace a node", node_replace_command},
    Command{"node admit", "test a new or repaired node, and uncordon it if it passes",
            node_admit_command},
    Command{"node status", "show the state of nodes, and how many were taken out in 24 hours",
            node_status_command},
    Command{"node incidents", "show each alarm beside its GPU's Xid, ECC counts and temperature",
            node_incidents_command},
    Command{"selftest", "test whether this machine's GPUs compute correctly", selftest_command},
};

void print_usage(std::FILE* stream) {
  fmt::print(
      stream,
      "ringfault finds silent data corruption and bad links in GPU training. It also injects such\n"
      "faults on purpose, to show what each check catches.\n\nUsage: ringfault COMMAND "
      "[options]\n\nCommands:\n");
  for (const Command& command : kCommands) {
    fmt::print(stream, "  {:<16}{}\n", command.name, command.job);
  }
  fmt::print(stream,
             "\nExample:\n  ringfault run bad-gpu\n\n"
             "'ringfault COMMAND --help' lists a command's options, and 'ringfault --version' "
             "names this release.\n");
}

ExitStatus dispatch(std::vector<std::string> words) {
  if (words.size() > 1 && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  if (words.empty()) {
    print_usage(stderr);
    return ExitStatus::bad_input;
  }
  // The commands about links and nodes have names of two words.
  const bool in_group = words.front() == "link" || words.front() == "node";
  const int length = in_group && words.size() > 1 ? 2 : 1;
  const std::string name = length == 2 ? words[0] + " " + words[1] : words[0];
  if (const std::string& last = words[length - 1];
      last == "--help" || last == "-h" || last == "help") {
    print_usage(stdout);
    return ExitStatus::ran;
  }
  if (name == "--version") {
    fmt::print("ringfault {}\n", RINGFAULT_VERSION);
    return ExitStatus::ran;
  }
  std::vector<std::string> names, of_group;
  for (const Command& command : kCommands) {
    if (name == command.name) return command.run({words.begin() + length, words.end()});
    if (names.emplace_back(command.name).starts_with(name + " "))
      of_group.push_back(names.back().substr(name.size() + 1));
  }
  if (!of_group.empty())
    throw InputError(fmt::format("'{}' must be followed by {}", name, listed(of_group, "or")));
  const auto guess = nearest(name, names);
  throw InputError(fmt::format(
      "unknown command '{}'; {}", name,
      guess ? fmt::format("did you mean '{}'?", *guess) : "'ringfault --help' lists the commands"));
}

ExitStatus report(const char* message, ExitStatus status) {
  std::fflush(stdout);
  std::fprintf(stderr, "ringfault: %s\n", printable(message).c_str());
  return status;
}

ExitStatus run_and_report(const std::vector<std::string>& words) {
  try {
    const ExitStatus status = dispatch(words);
    if (std::fflush(stdout) != 0) throw RunError(system_failure("standard output", "write"));
    // A command's own flush may have failed, and dropped its text.
    if (std::ferror(stdout) != 0) throw RunError("standard output: cannot write all of the text");
    return status;
  } catch (const InputError& error) {
    return report(error.what(), ExitStatus::bad_input);
  } catch (const std::bad_alloc&) {
    return report("out of memory", ExitStatus::could_not_run);
  } catch (const std::exception& error) {
    return report(error.what(), ExitStatus::could_not_run);
  }
}

}  // namespace
}  // namespace ringfault::cli

int main(int argc, char** argv) {
  // A file that passes its size limit is then an error with a message, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  const auto status = ringfault::cli::run_and_report({argv + 1, argv + argc});
  ringfault::cli::die_of_pending_interrupt();
  return static_cast<int>(status);
}
