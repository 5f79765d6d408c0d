#pragma once

#include <optional>
#include <string>

#include "ringfault/core/file.hpp"
#include "ringfault/inject/nccl/rank_faults.hpp"

namespace ringfault::nccl {

// Prints "ringfault: NCCL plug-in: <text>" to stderr, in one piece.
void print_message(const std::string& text);

// Records each injection as a sentence on stderr, or as a line of JSON in a file of this process's
// own, if RINGFAULT_FAULT_LOG names a folder.
class InjectionLog {
 public:
  // Throws RunError if the file cannot be made.
  InjectionLog();

  void add(Rank rank, const RankFaults::Entry& entry, const Message& message,
           const Injection& injection);

 private:
  std::optional<File> file_;
  std::int64_t end_ = 0;
};

}  // namespace ringfault::nccl
