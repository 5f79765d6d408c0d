#include "ringfault/results/read_in_child.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"

namespace ringfault {
namespace {

// Deeper than the groups of any results file. A damaged group may contain itself.
constexpr int kMostDepth = 6;
constexpr std::int64_t kRowsAtOnce = 4096;

// The parent reports an InputError itself, if it needs that item.
template <class Action>
bool succeeds(const Action& action) {
  try {
    action();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

template <class Value>
bool read_column(const Hdf5Reader& file, const std::string& dataset) {
  return succeeds([&] {
    const std::int64_t rows = file.rows(dataset);
    for (std::int64_t first = 0; first < rows; first += kRowsAtOnce)
      file.column<Value>(dataset, first, std::min(kRowsAtOnce, rows - first));
  });
}

void read_group(const Hdf5Reader& file, const std::string& group, int depth) {
  std::vector<std::string> members;
  succeeds([&] { members = file.members(group); });
  for (const std::string& member : members) {
    const std::string item = group + member;
    if (read_column<double>(file, item) || read_column<std::string>(file, item)) continue;
    if (depth < kMostDepth) read_group(file, item + "/", depth + 1);
  }
}

void read_everything(const Hdf5Reader& file) noexcept {
  for (const std::string& name : file.attributes()) {
    if (!succeeds([&] { file.number_attribute(name); }))
      succeeds([&] { file.text_attribute(name); });
  }
  read_group(file, "/", 0);
}

}  // namespace

void refuse_if_reading_crashes(const Hdf5Reader& file) {
  const pid_t child = fork();
  if (child < 0) throw RunError(system_failure(file.name(), "read"));
  if (child == 0) {
    // A crash is expected here, so it leaves neither a core file nor a message.
    prctl(PR_SET_DUMPABLE, 0);
    close(STDERR_FILENO);
    read_everything(file);
    _exit(0);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status != 0) throw InputError(file.name() + ": is damaged: the HDF5 library cannot read it");
}

}  // namespace ringfault
