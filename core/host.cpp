#include "ringfault/core/host.hpp"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>

namespace ringfault {
namespace {

constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();

std::int64_t system_memory() {
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word;) {
    std::int64_t kibibytes = 0;
    if (word == "MemAvailable:" && meminfo >> kibibytes) return kibibytes * 1024;
  }
  return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

// Slurm and Kubernetes set the limit on an ancestor of the process's own group.
std::int64_t tightest_limit(const std::filesystem::path& root, std::filesystem::path group,
                            const char* file) {
  std::int64_t tightest = kUnlimited;
  for (;; group = group.parent_path()) {
    std::ifstream stream(root / group.relative_path() / file);
    if (std::int64_t limit = 0; stream >> limit) tightest = std::min(tightest, limit);
    if (!group.has_relative_path()) return tightest;
  }
}

std::int64_t control_group_memory() {
  std::int64_t limit = kUnlimited;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::string group = line.substr(line.find(':', line.find(':') + 1) + 1);
    if (line.starts_with("0::")) {
      limit = std::min(limit, tightest_limit("/sys/fs/cgroup", group, "memory.max"));
    } else if (line.find(":memory:") != std::string::npos) {
      limit =
          std::min(limit, tightest_limit("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
    }
  }
  return limit;
}

std::int64_t address_space() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return kUnlimited;
  return static_cast<std::int64_t>(limit.rlim_cur);
}

}  // namespace

int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
}

std::int64_t usable_memory() {
  return std::min({system_memory(), control_group_memory(), address_space()});
}

void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string node_name() {
  for (const char* variable : {"RINGFAULT_NODE_NAME", "SLURMD_NODENAME"}) {
    if (const auto name = environment(variable)) return *name;
  }
  return environment("KUBERNETES_SERVICE_HOST") ? "" : host_name();
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace ringfault
