#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ringfault {

enum class Launcher : std::uint8_t { none, mpi, torchrun, slurm };

// What started this process as one of several, by its environment or by $RINGFAULT_LAUNCHER.
Launcher find_launcher();

// Where the processes of a job without MPI meet.
struct Rendezvous {
  std::string launcher;
  int index = 0;
  int size = 0;
  // Process 0's.
  std::string host;
  int port = 0;
  // Tells this job's connections from another's. It is no secret.
  std::uint64_t job = 0;
};

// A variable that is missing or makes no sense is an InputError.
Rendezvous read_rendezvous(Launcher launcher);

// Of one of Slurm's host lists, such as "gpu[03-05,9],cpu1".
std::string first_host_in(std::string_view list);

}  // namespace ringfault
