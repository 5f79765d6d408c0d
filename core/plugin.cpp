#include "ringfault/core/plugin.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "ringfault/core/error.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/shared_library.hpp"

namespace ringfault {
namespace {

std::filesystem::path& library_plugin_folder() {
  static std::filesystem::path folder;
  return folder;
}

}  // namespace

void set_plugin_folder(const std::filesystem::path& folder) {
  library_plugin_folder() = folder;
}

std::filesystem::path plugin_folder() {
  std::filesystem::path chosen =
      environment("RINGFAULT_PLUGIN_DIR").value_or(library_plugin_folder());
  if (!chosen.empty()) return chosen;
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename("plugins");
}

void* plugin_symbol(const std::string& plugin, const char* symbol) {
  const std::string path = plugin_folder() / fmt::format("libringfault_{}.so", plugin);
  if (!std::filesystem::exists(path)) {
    throw RunError(
        fmt::format("there is no {} plug-in at {}; ringfault was built without it, so install its "
                    "toolkit (nvcc 12 or later for cuda) and build again",
                    plugin, path));
  }
  return SharedLibrary(path, fmt::format("the {} plug-in", plugin)).symbol(symbol);
}

}  // namespace ringfault
