#pragma once

#include <string>

namespace ringfault {

// A library that stays loaded for the rest of the process's life. Failures are RunErrors.
class SharedLibrary {
 public:
  // `name` is a path, or a file name for the loader to look for. `what` names it in messages.
  SharedLibrary(const std::string& name, std::string what);

  void* symbol(const char* name) const;

  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(symbol(name));
  }

  // Where the loader found it.
  std::string path() const;

 private:
  void* handle_;
  std::string what_;
};

}  // namespace ringfault
