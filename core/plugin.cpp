#include "ringfault/core/plugin.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>

#include "ringfault/core/error.hpp"

namespace ringfault {

void* plugin_symbol(const std::string& plugin, const char* symbol) {
  const char* chosen = std::getenv("RINGFAULT_PLUGIN_DIR");
  const std::filesystem::path folder =
      chosen != nullptr && *chosen != '\0'
          ? std::filesystem::path(chosen)
          : std::filesystem::read_symlink("/proc/self/exe").replace_filename("plugins");
  const std::filesystem::path path = folder / fmt::format("libringfault_{}.so", plugin);
  if (!std::filesystem::exists(path)) {
    throw RunError(
        fmt::format("there is no {} plug-in at {}; it is built where its toolkit is installed",
                    plugin, path.string()));
  }
  // Open MPI's own plug-ins look its symbols up globally.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* address = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (address == nullptr)
    throw RunError(fmt::format("cannot load the {} plug-in: {}", plugin, dlerror()));
  return address;
}

}  // namespace ringfault
