#include "ringfault/cli/commands/run_suite.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "ringfault/cli/interrupt.hpp"
#include "ringfault/cli/print/doctor_text.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/net/launcher.hpp"
#include "ringfault/testing/suite/junit.hpp"
#include "ringfault/testing/suite/link_case.hpp"
#include "ringfault/testing/suite/suite.hpp"

namespace ringfault::cli {
namespace {

void forbid_training_flags(const Arguments& arguments, const char* cause) {
  arguments.forbid({"out", "save-weights", "resume", "trust-nodes", "execute", "drill"}, cause);
}

// Without the folder, if all share it.
std::vector<std::string> names_of(const std::vector<std::string>& paths) {
  const auto folder = [](const std::string& path) {
    return std::filesystem::path(path).parent_path();
  };
  const bool shared = std::ranges::count(paths, folder(paths.front()), folder) == std::ssize(paths);
  std::vector<std::string> names;
  names.reserve(paths.size());
  for (const std::filesystem::path path : paths)
    names.push_back(printable(shared ? path.stem().string() : path.string()));
  return names;
}

void print_totals(const std::vector<CaseResult>& cases, Duration time) {
  std::vector<std::string> parts;
  for (const auto& [outcome, words] : {std::pair<std::string_view, const char*>{"ok", "ok"},
                                       {"ran", "tested nothing"},
                                       {"failed", "failed"},
                                       {"error", "could not run"}}) {
    const auto count = std::ranges::count(cases, outcome, &CaseResult::outcome);
    if (count > 0) parts.push_back(fmt::format("{} {}", count, words));
  }
  fmt::print("\n{} in {}: {}\n", counted(std::ssize(cases), "scenario"), format_duration(time),
             listed(parts));
}

}  // namespace

bool is_suite(const Arguments& arguments) {
  const std::vector<std::string>& operands = arguments.operands();
  return arguments.has("junit") || operands.size() > 1 ||
         std::ranges::any_of(operands, names_a_folder);
}

ExitStatus run_suite(const Arguments& arguments) {
  forbid_training_flags(arguments, "is for one scenario file, without --junit");
  if (find_launcher() != Launcher::none)
    arguments.fail("under a launcher, run one scenario file at a time");
  const CaseOptions options{arguments.texts("set"), arguments.threads(), arguments.overwrite(),
                            print_note, InterruptWatch::check};
  const std::vector<std::string> paths = scenario_paths(arguments.operands());
  if (paths.empty()) arguments.fail("expected a scenario file or a folder");
  const std::vector<std::string> names = names_of(paths);
  std::optional<OutputFile> junit;
  if (const auto path = arguments.text("junit")) junit.emplace(*path, arguments.overwrite());

  const InterruptWatch interrupts;
  const Stopwatch watch;
  const std::size_t width = std::ranges::max(names, {}, &std::string::size).size();
  std::vector<CaseResult> cases;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const CaseResult& result = cases.emplace_back(run_case(paths[i], options));
    if (arguments.has("json")) continue;
    std::string text = result.problems.empty() ? result.summary : listed(result.problems);
    std::ranges::replace(text, '\n', ' ');
    fmt::print("{:<6}  {:<{}}  {}\n", result.outcome(), names[i], width, printable(text));
    std::fflush(stdout);
  }
  if (junit) {
    const std::string xml = to_junit(cases);
    junit->file().write(0, std::as_bytes(std::span(xml)));
    junit->commit();
  }
  if (arguments.has("json")) {
    fmt::print("{}\n", dumped(json_of_suite(cases)));
  } else {
    print_totals(cases, watch.elapsed());
  }
  return std::ranges::max(cases, {}, &CaseResult::status).status;
}

ExitStatus run_lone_link_case(Document& scenario, const Arguments& arguments) {
  forbid_training_flags(arguments,
                        "is for training, and a scenario with [doctor] is only simulated; "
                        "'ringfault sim' writes its files");
  if (find_launcher() != Launcher::none)
    arguments.fail("a scenario with [doctor] is simulated in one process, without a launcher");
  CaseResult outcome{arguments.operands().front()};
  const InterruptWatch interrupts;
  const CaseOptions options{.note = print_note, .check_interrupt = InterruptWatch::check};
  std::string text;
  const auto show = [&](const doctor::Diagnosis& diagnosis, const readers::Evidence& evidence) {
    text = diagnosis_text(diagnosis, evidence);
  };
  for (const auto& [label, line] : run_link_case(scenario, options, outcome, show))
    text += folded_line(label, line);
  if (outcome.untested.empty())
    text += folded_line("expect", outcome.problems.empty() ? "met" : "not met");
  fmt::print("{}", arguments.has("json") ? outcome.json + "\n" : text);
  std::fflush(stdout);
  for (const std::string& problem : outcome.problems)
    fmt::print(stderr, "ringfault: {}: {}\n", printable(outcome.path), problem);
  return outcome.problems.empty() ? ExitStatus::ran : ExitStatus::failed;
}

}  // namespace ringfault::cli
