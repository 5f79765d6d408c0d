#include "ringfault/core/shared_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include "ringfault/core/error.hpp"

namespace ringfault {

// Open MPI's own plug-ins look its symbols up globally.
SharedLibrary::SharedLibrary(const std::string& name, std::string what)
    : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL)), what_(std::move(what)) {
  if (handle_ == nullptr) throw RunError(fmt::format("cannot load {}: {}", what_, dlerror()));
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    throw RunError(fmt::format("cannot use {}: {} has no {}", what_, path(), name));
  }
  return address;
}

std::string SharedLibrary::path() const {
  const link_map* entry = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&entry)) == 0 ? entry->l_name : "";
}

}  // namespace ringfault
