#pragma once

#include <string>

#include "ringfault/kernels/backend.hpp"

// The selftest of a machine that joins a job. Each function returns what is wrong, or nothing.
namespace ringfault::selftest {

// For a process that drives one piece of hardware, which `backend` is set to.
std::string failure_of_piece(const Backend& backend);

// For a process that drives all of the back end's hardware.
std::string failure_of_any_piece(Backend& backend);

// For a job that is meant to run on GPUs. It would go on with the CPU or with fewer GPUs where some
// are unusable.
std::string failure_to_use_gpus(const Backend& backend);

}  // namespace ringfault::selftest
