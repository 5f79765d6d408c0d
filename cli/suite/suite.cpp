#include "ringfault/cli/suite/suite.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdio>

#include "ringfault/cli/scenario_library.hpp"
#include "ringfault/cli/suite/run_case.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/net/launcher.hpp"
#include "ringfault/testing/suite/junit.hpp"

namespace ringfault::cli {
namespace {

bool is_folder(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::is_directory(path, unknown);
}

// Not those of its subfolders, and not the hidden files that editors leave.
std::vector<std::string> scenarios_in(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code failure;
  for (const auto& entry : std::filesystem::directory_iterator(folder, failure)) {
    const std::string name = entry.path().filename();
    if (lowercase(name).ends_with(".toml") && !name.starts_with('.') && !is_folder(entry.path()))
      paths.push_back(entry.path());
  }
  if (failure) throw InputError(folder + ": cannot be read: " + failure.message());
  if (paths.empty()) throw InputError(folder + ": has no .toml file, outside its subfolders");
  std::ranges::sort(paths);
  return paths;
}

// A name that stands for nothing is kept, to fail in its turn.
std::string path_of_operand(const std::string& operand) {
  try {
    return find_scenario(operand, "run");
  } catch (const InputError&) {
    return operand;
  }
}

std::vector<std::string> scenario_paths(const Arguments& arguments) {
  std::vector<std::string> paths;
  for (const std::string& operand : arguments.operands()) {
    const std::string path = path_of_operand(operand);
    const auto found = is_folder(path) ? scenarios_in(path) : std::vector{path};
    paths.insert(paths.end(), found.begin(), found.end());
  }
  if (paths.empty()) arguments.fail("expected a scenario file or a folder");
  return paths;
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

nlohmann::ordered_json json_of_suite(const std::vector<CaseResult>& cases) {
  using Object = nlohmann::ordered_json;
  Object json{{"ok", 0}, {"ran", 0}, {"failed", 0}, {"error", 0}, {"scenarios", Object::array()}};
  for (const CaseResult& result : cases) {
    json[result.outcome()] = json[result.outcome()].get<int>() + 1;
    json["scenarios"].push_back(
        {{"file", result.path},
         {"outcome", result.outcome()},
         {"summary", result.summary},
         {"problems", result.problems},
         {"seconds", result.seconds},
         {"result", result.json.empty() ? Object() : Object::parse(result.json)}});
  }
  return json;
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
         std::ranges::any_of(operands, is_folder, path_of_operand);
}

ExitStatus run_suite(const Arguments& arguments) {
  for (const char* flag : {"out", "save-weights", "resume", "trust-nodes", "execute", "drill"}) {
    if (arguments.has(flag))
      arguments.fail(fmt::format("--{} is for one scenario file, without --junit", flag));
  }
  if (find_launcher() != Launcher::none)
    arguments.fail("under a launcher, run one scenario file at a time");
  arguments.threads();
  const std::vector<std::string> paths = scenario_paths(arguments), names = names_of(paths);
  std::optional<OutputFile> junit;
  if (const auto path = arguments.text("junit")) junit.emplace(*path, arguments.overwrite());

  const Stopwatch watch;
  const std::size_t width = std::ranges::max(names, {}, &std::string::size).size();
  std::vector<CaseResult> cases;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const CaseResult& result = cases.emplace_back(run_case(paths[i], arguments));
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

}  // namespace ringfault::cli
