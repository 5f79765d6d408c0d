#pragma once

#include "ringfault/link/readers/evidence.hpp"

// The step times that the PyTorch guard records: a table for each rank, under a title.
namespace ringfault::readers {

inline constexpr std::string_view kGuardRecordTitle = "# ringfault step times";

// Adds what the title says. Throws InputError for a later format, or for the title of another run.
void read_title(std::string_view line, GuardRecord& record);

// The files of one run of the guard become one run, which is named after their folder.
void add_or_join(Run run, std::vector<Run>& runs);

}  // namespace ringfault::readers
