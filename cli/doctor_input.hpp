#pragma once

#include "ringfault/cli/arguments.hpp"
#include "ringfault/link/doctor/doctor.hpp"

namespace ringfault::cli {

// The flags that say how to read and judge link files, for `link doctor` and `report`.
void add_doctor_flags(Arguments& arguments);

// `changes` come after those of --set.
doctor::Settings doctor_settings(
    const Arguments& arguments,
    const std::vector<std::pair<std::string, std::string>>& changes = {});

struct DoctorInput {
  // Reads `files` and those of the flags. Names each that it cannot read on stderr, and throws
  // InputError if that is all of them.
  DoctorInput(const Arguments& arguments, const std::vector<std::string>& files);

  readers::Evidence evidence;
  doctor::Context context;
};

}  // namespace ringfault::cli
