// Preloaded into the program. At the nth call that changes a file, KILL_AT=n kills the process, and
// FULL_AT=n fills the disk. With MARK, a file of that name proves that it came to that.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace {

long point_of(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::atol(value) : 0;
}

// Tells whether the disk is full.
bool count_call() {
  static std::atomic<long> calls = 0;
  const long call = ++calls, kill_at = point_of("KILL_AT"), full_at = point_of("FULL_AT");
  if (const char* mark = std::getenv("MARK");
      mark != nullptr && (call == kill_at || call == full_at))
    close(creat(mark, 0600));
  if (call == kill_at) std::raise(SIGKILL);
  return full_at > 0 && call >= full_at;
}

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" {

ssize_t pwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  if (!count_call())
    return real<ssize_t(int, const void*, size_t, off_t)>("pwrite")(descriptor, bytes, size,
                                                                    offset);
  errno = ENOSPC;
  return -1;
}

int rename(const char* from, const char* to) noexcept {
  count_call();
  return real<int(const char*, const char*)>("rename")(from, to);
}

int remove(const char* path) noexcept {
  count_call();
  return real<int(const char*)>("remove")(path);
}
}
