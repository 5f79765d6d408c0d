#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ringfault/core/scenario/readers.hpp"

namespace ringfault::python {

// A scenario as a Python caller gives it. A document keeps the defaults that were drawn for it, so
// each reading starts from a new one.
class Settings {
 public:
  Settings(const std::optional<std::string>& path, const std::optional<std::string>& text,
           std::vector<std::string> changes);

  Document document() const;

 private:
  std::string path_, text_;
  std::vector<std::string> changes_;
};

// Accepts what the guard or the program reads of the same file, and refuses any other unread key.
void finish_reading(Document& document, Reader reader);

}  // namespace ringfault::python
