#pragma once

#include <filesystem>
#include <string>

namespace ringfault {

// $RINGFAULT_PLUGIN_DIR, or else `plugins` beside the program.
std::filesystem::path plugin_folder();

// Loads libringfault_<plugin>.so from that folder for the rest of the process's life. A failure is
// a RunError.
void* plugin_symbol(const std::string& plugin, const char* symbol);

// For a library, whose program is another's: looks here, and not beside the program.
void set_plugin_folder(const std::filesystem::path& folder);

template <class Function>
Function* plugin_function(const std::string& plugin, const char* symbol) {
  return reinterpret_cast<Function*>(plugin_symbol(plugin, symbol));
}

}  // namespace ringfault

// Marks a plug-in's entry point. All its other symbols are hidden.
#define RINGFAULT_PLUGIN_ENTRY extern "C" __attribute__((visibility("default")))
