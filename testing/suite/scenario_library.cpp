#include "ringfault/testing/suite/scenario_library.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/error.hpp"
#include "ringfault/core/scenario/document.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

std::string folder_of(const Example& example) {
  return std::filesystem::path(example.name).parent_path();
}

std::vector<Example> examples_called(std::vector<Example> found, const std::string& name,
                                     std::string_view command) {
  std::erase_if(found, [&](const Example& one) {
    return one.name != name && !one.name.ends_with("/" + name);
  });
  const auto is_for_another = [&](const Example& one) { return one.command() != command; };
  if (!std::ranges::all_of(found, is_for_another)) std::erase_if(found, is_for_another);
  return found;
}

[[noreturn]] void refuse_unknown_name(const std::string& word, const std::vector<Example>& all) {
  std::vector<std::string> names;
  for (const Example& example : all)
    names.insert(names.end(), {example.name, example.path.stem(), folder_of(example)});
  std::erase(names, "");
  std::error_code unreadable;
  const auto guess = std::filesystem::exists(word + ".toml", unreadable)
                         ? word + ".toml"
                         : nearest(std::filesystem::path(word).filename().string(), names);
  throw InputError(fmt::format(
      "{}: there is no such file, and no scenario of that name; {}", word,
      guess ? fmt::format("did you mean '{}'?", *guess) : "'ringfault scenarios' lists them"));
}

}  // namespace

std::filesystem::path examples_folder() {
  std::error_code absent;
  return std::filesystem::canonical(
      std::filesystem::read_symlink("/proc/self/exe", absent).replace_filename("scenarios"),
      absent);
}

std::string Example::command() const {
  const std::string folder = folder_of(*this);
  if (folder == "campaigns") return "campaign";
  return folder == "sim" || folder == "plan" ? folder : "run";
}

std::string Example::summary() const {
  const std::string text = Document::text_of(path);
  std::string comment;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with('#')) break;
    comment.append(trimmed(line.substr(1))).append(" ");
  }
  const std::size_t end = std::min(comment.find(". "), comment.find("? "));
  return std::string(trimmed(end == std::string::npos ? comment : comment.substr(0, end + 1)));
}

std::vector<Example> examples() {
  const std::filesystem::path folder = examples_folder();
  std::vector<Example> found;
  std::error_code absent;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, absent)) {
    if (entry.path().extension() != ".toml") continue;
    found.push_back({entry.path().lexically_relative(folder).replace_extension(), entry.path()});
  }
  std::sort(found.begin(), found.end(), [](const Example& left, const Example& right) {
    return std::pair(folder_of(left), left.name) < std::pair(folder_of(right), right.name);
  });
  return found;
}

std::string find_scenario(const std::string& word, std::string_view command) {
  const std::filesystem::path path(word);
  std::error_code unreadable;
  if (std::filesystem::symlink_status(path, unreadable).type() !=
      std::filesystem::file_type::not_found) {
    return word;
  }
  const std::vector<Example> all = examples();
  if (path.has_extension() || path.is_absolute() || word.starts_with('.') || word.empty()) {
    // The user may have a file of that name elsewhere, so ours must not stand in for it.
    const std::vector<Example> alike = examples_called(all, path.stem(), command);
    if (alike.size() != 1) return word;
    throw InputError(
        fmt::format("{}: there is no such file; the scenario that comes with ringfault is '{}'",
                    word, alike.front().name));
  }
  const std::string name = lowercase(word.ends_with('/') ? word.substr(0, word.size() - 1) : word);
  for (const Example& example : all) {
    if (folder_of(example) == name) return example.path.parent_path();
  }
  const std::vector<Example> found = examples_called(all, name, command);
  if (found.empty()) refuse_unknown_name(word, all);
  if (found.size() == 1) return found.front().path;
  std::vector<std::string> names;
  names.reserve(found.size());
  for (const Example& example : found) names.push_back(example.name);
  throw InputError(
      fmt::format("{}: several scenarios have that name; write {}", word, listed(names, "or")));
}

}  // namespace ringfault
