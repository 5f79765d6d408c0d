#include "ringfault/net/launcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <fstream>

#include "ringfault/core/error.hpp"
#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/plugin.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

constexpr int kMostProcesses = 1 << 20;
// Below the ports that Linux hands out by itself, and below torchrun's own.
constexpr int kFirstPort = 20'000, kPorts = 9'000;

std::string required_variable(const char* name) {
  if (const auto value = environment(name)) return *value;
  throw InputError(fmt::format(
      "the environment looks like a launcher's, but has no {}; RINGFAULT_LAUNCHER=none runs the "
      "whole job in this process",
      name));
}

int integer_variable(const char* name, int least, int most) {
  const std::string text = required_variable(name);
  const std::string_view digits = trimmed(text);
  int value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error == std::errc() && end == digits.data() + digits.size() && value >= least &&
      value <= most) {
    return value;
  }
  throw InputError(fmt::format("the environment variable {} must be from {} to {}, not '{}'", name,
                               least, most, text));
}

Launcher if_several(const char* size_variable, Launcher launcher) {
  return integer_variable(size_variable, 1, kMostProcesses) > 1 ? launcher : Launcher::none;
}

bool mpi_loads() {
  try {
    return plugin_symbol("mpi", "ringfault_join_job") != nullptr;
  } catch (const RunError&) {
    return false;
  }
}

// In `srun -n 8 --pty bash` every command inherits the variables of a step of eight tasks, but it
// runs only once. Such a command has a terminal, and its shell gives it a process group of its own.
// SLURM_PTY_PORT alone is not enough: the tasks of an srun that is typed there inherit it too.
bool is_typed_in_a_slurm_shell() {
  return environment("SLURM_PTY_PORT") && getpgrp() != getsid(0) &&
         std::ifstream("/dev/tty").is_open();
}

std::uint64_t hash_of_variables(std::initializer_list<const char*> names) {
  std::string text;
  for (const char* name : names) text += environment(name).value_or("") + '\n';
  return fingerprint::of(std::as_bytes(std::span(text)));
}

}  // namespace

Launcher find_launcher() {
  if (const auto chosen = environment("RINGFAULT_LAUNCHER")) {
    constexpr std::array kNames{"none", "mpi", "torchrun", "slurm"};
    for (std::size_t i = 0; i < kNames.size(); ++i) {
      if (lowercase(*chosen) == kNames[i]) return static_cast<Launcher>(i);
    }
    throw InputError(
        fmt::format("RINGFAULT_LAUNCHER must be none, mpi, torchrun or slurm, not '{}'", *chosen));
  }
  // Innermost first: both mpirun and torchrun are often started by srun.
  if (environment("OMPI_COMM_WORLD_SIZE")) return if_several("OMPI_COMM_WORLD_SIZE", Launcher::mpi);
  if (environment("WORLD_SIZE") && environment("RANK")) {
    return if_several("WORLD_SIZE", Launcher::torchrun);
  }
  // MPICH's mpirun sets MPI_LOCALNRANKS. Slurm's PMI-2 is no use, since Open MPI needs PMIx.
  if (environment("SLURM_STEP_NUM_TASKS") && !environment("MPI_LOCALNRANKS")) {
    if (is_typed_in_a_slurm_shell()) return Launcher::none;
    return if_several("SLURM_STEP_NUM_TASKS",
                      environment("PMIX_RANK") && mpi_loads() ? Launcher::mpi : Launcher::slurm);
  }
  return environment("PMI_SIZE") ? if_several("PMI_SIZE", Launcher::mpi) : Launcher::none;
}

Rendezvous read_rendezvous(Launcher launcher) {
  const bool slurm = launcher == Launcher::slurm;
  Rendezvous place{.launcher = slurm ? "srun" : "torchrun"};
  place.size = integer_variable(slurm ? "SLURM_STEP_NUM_TASKS" : "WORLD_SIZE", 1, kMostProcesses);
  place.index = integer_variable(slurm ? "SLURM_PROCID" : "RANK", 0, place.size - 1);
  const bool one_host = slurm ? environment("SLURM_STEP_NUM_NODES") == "1"
                              : environment("LOCAL_WORLD_SIZE") == environment("WORLD_SIZE");
  if (one_host) {
    place.host = "127.0.0.1";
  } else if (slurm) {
    place.host = first_host_in(required_variable("SLURM_STEP_NODELIST"));
  } else {
    place.host = required_variable("MASTER_ADDR");
  }
  place.host = environment("RINGFAULT_HOST").value_or(place.host);
  // MASTER_PORT itself is taken by torchrun's own store.
  place.job = slurm ? hash_of_variables({"SLURM_JOB_ID", "SLURM_STEP_ID"})
                    : hash_of_variables({"MASTER_PORT", "TORCHELASTIC_RUN_ID", "WORLD_SIZE"});
  place.port = environment("RINGFAULT_PORT") ? integer_variable("RINGFAULT_PORT", 1, 65'535)
                                             : kFirstPort + static_cast<int>(place.job % kPorts);
  return place;
}

std::string first_host_in(std::string_view list) {
  std::string host;
  for (std::size_t i = 0; i < list.size() && list[i] != ','; ++i) {
    if (list[i] != '[') {
      host += list[i];
      continue;
    }
    const std::size_t close = list.find(']', i);
    if (close == std::string_view::npos) {
      throw InputError(fmt::format("the host list '{}' has a '[' without a ']'", list));
    }
    host += list.substr(i + 1, list.find_first_of("-,]", i) - i - 1);
    i = close;
  }
  return host;
}

}  // namespace ringfault
