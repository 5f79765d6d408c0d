#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ringfault::test {

// A folder that is removed with all it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path(const std::string& name = "") const { return (folder_ / name).string(); }
  std::string write(const std::string& name, std::string_view bytes) const;
  std::string read(const std::string& name) const;
  // Sorted.
  std::vector<std::string> names(const std::string& subfolder = "") const;

 private:
  std::filesystem::path folder_;
};

template <class Value>
std::string bytes_of(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

}  // namespace ringfault::test
