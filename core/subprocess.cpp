#include "ringfault/core/subprocess.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <csignal>
#include <thread>

#include "ringfault/core/file.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

constexpr off_t kMostProgramOutput = 64 << 20;

// A file in memory. Unlike a pipe it needs no reader meanwhile, and unlike /tmp no free disk.
class Capture {
 public:
  Capture() : descriptor_(memfd_create("output", MFD_CLOEXEC)) {
    if (descriptor_ < 0) throw RunError(system_failure("a program's output", "capture"));
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  off_t size() const { return lseek(descriptor_, 0, SEEK_END); }

  std::string text() const {
    std::string bytes(size(), '\0');
    bytes.resize(std::max<ssize_t>(0, pread(descriptor_, bytes.data(), bytes.size(), 0)));
    return bytes;
  }

 private:
  int descriptor_;
};

pid_t spawn_in_own_group(CommandLine command, const Capture& out, const Capture& err) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, out.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, err.descriptor(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // MPI's sockets are not all closed on exec.
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &files, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);

  if (error == ENOENT) throw ProgramMissing(command[0] + " is not installed, or not on PATH");
  errno = error;
  if (error != 0) throw RunError(system_failure(command[0], "start"));
  return child;
}

void kill_group_of(pid_t child) {
  kill(-child, SIGKILL);
  waitpid(child, nullptr, 0);
}

}  // namespace

std::string ProgramOutput::complaint(const CommandLine& command) const {
  constexpr std::size_t kMostShown = 500;
  // Tools log their retries first, and end with the cause.
  const std::string_view text = err.empty() ? out : err;
  std::string said;
  for (const std::string_view line : split(text, '\n')) {
    if (said.size() + line.size() > kMostShown) said.clear();
    if (trimmed(line).empty()) continue;
    said += fmt::format("{}{}", said.empty() ? "" : " ", trimmed(line).substr(0, kMostShown));
  }
  return fmt::format("{} ended with status {}{}{}", command[0], status, said.empty() ? "" : ": ",
                     said);
}

ProgramOutput run_subprocess(const CommandLine& command, Duration deadline) {
  const Capture out, err;
  const pid_t child = spawn_in_own_group(command, out, err);
  const Stopwatch watch;
  int status = 0;
  for (pid_t ended = 0; (ended = waitpid(child, &status, WNOHANG)) != child;) {
    if (ended < 0) throw RunError(system_failure(command[0], "wait for it"));
    if (watch.elapsed() > deadline) {
      kill_group_of(child);
      throw ProgramTimedOut(
          fmt::format("{} gave no answer in {}", command[0], format_duration(deadline)));
    }
    if (out.size() + err.size() > kMostProgramOutput) {
      kill_group_of(child);
      throw RunError(
          fmt::format("{} printed more than {}", command[0], format_size(kMostProgramOutput)));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), out.text(), err.text()};
}

std::string output_of(const CommandLine& command, Duration deadline) {
  ProgramOutput output = run_subprocess(command, deadline);
  if (output.status != 0) throw RunError(output.complaint(command));
  return std::move(output.out);
}

std::string shell_quoted(const CommandLine& command) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_=./:,@+").find(letter) != std::string::npos;
  };
  std::string line;
  for (const std::string& word : command) {
    if (!line.empty()) line += ' ';
    if (!word.empty() && std::ranges::all_of(word, is_plain)) {
      line += word;
      continue;
    }
    line += '\'';
    for (const char letter : word) line += letter == '\'' ? R"('\'')" : std::string(1, letter);
    line += '\'';
  }
  return line;
}

}  // namespace ringfault
