#pragma once

#include <map>
#include <string>
#include <string_view>

namespace ringfault::nccl {

// The symbols of a loaded library, read from the .symtab section of its file. Unlike dlsym, this
// also finds what the library does not export. NVIDIA's builds of NCCL keep that section.
class SymbolTable {
 public:
  // Of the library that holds `address`. The table is empty if the file was stripped.
  explicit SymbolTable(const void* address);

  const std::string& path() const { return path_; }
  // The address in this process, or null. C++ names are given in their mangled form.
  void* find(std::string_view name) const;

 private:
  std::string path_;
  std::map<std::string, void*, std::less<>> addresses_;
};

}  // namespace ringfault::nccl
