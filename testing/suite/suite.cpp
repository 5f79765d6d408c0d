#include "ringfault/testing/suite/suite.hpp"

#include <algorithm>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/testing/suite/scenario_library.hpp"

namespace ringfault {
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

}  // namespace

bool names_a_folder(const std::string& operand) {
  return is_folder(path_of_operand(operand));
}

std::vector<std::string> scenario_paths(const std::vector<std::string>& operands) {
  std::vector<std::string> paths;
  for (const std::string& operand : operands) {
    const std::string path = path_of_operand(operand);
    const auto found = is_folder(path) ? scenarios_in(path) : std::vector{path};
    paths.insert(paths.end(), found.begin(), found.end());
  }
  return paths;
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

}  // namespace ringfault
