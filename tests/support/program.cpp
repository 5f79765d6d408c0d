#include "support/program.hpp"

#include <nlohmann/json.hpp>
#include <sys/wait.h>

#include <cstdlib>

#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

std::string shell_quoted(const std::string& word) {
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

}  // namespace

std::string built_file(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / name;
}

Outcome run_program(const std::vector<std::string>& words, const std::string& launcher) {
  const Scratch scratch;
  std::string command = launcher + " " + shell_quoted(built_file("ringfault"));
  for (const std::string& word : words) command += " " + shell_quoted(word);
  command += " >" + shell_quoted(scratch.path("out")) + " 2>" + shell_quoted(scratch.path("err"));
  const int status = std::system(command.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), scratch.read("out"),
          scratch.read("err")};
}

nlohmann::json json_of(std::vector<std::string> words) {
  words.emplace_back("--json");
  const Outcome outcome = run_program(words);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return nlohmann::json::parse(outcome.out);
}

std::string shared_file(const std::string& name) {
  const std::string path = RINGFAULT_SOURCE_DIR "/../shared/" + name;
  return std::filesystem::exists(path) ? path : "";
}

Outcome run_tiny_program(const std::vector<std::string>& words, const std::string& launcher) {
  std::vector<std::string> all{"run", "/dev/null"};
  for (const std::string& change : tiny_model()) all.push_back("--set=" + change);
  all.insert(all.end(), words.begin(), words.end());
  return run_program(all, launcher);
}

}  // namespace ringfault::test
