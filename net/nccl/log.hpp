#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "ringfault/core/file.hpp"

namespace ringfault::nccl {

// NCCL tells which transport it chose only in its log. Made before NCCL's first call, this has it
// write that to a file without a name, unless the user has asked for the log.
class Log {
 public:
  Log();

  bool is_ours() const { return file_.has_value(); }
  std::string text() const { return text_from(0); }
  // If the user has set NCCL_DEBUG=WARN, this prints the warnings that are new since the last call.
  void print_warnings() const;

 private:
  std::string text_from(std::int64_t offset) const;

  std::optional<File> file_;
  bool user_wants_warnings_ = false;
  mutable std::mutex printing_;
  mutable std::int64_t printed_ = 0;
};

// Such as "P2P/CUMEM", "SHM" and "NET/IB/GDRDMA", without the numbers of devices.
std::set<std::string> transports_in(std::string_view log);
// The rest of the last line that has `mark`, or empty.
std::string last_message_in(std::string_view log, std::string_view mark);

}  // namespace ringfault::nccl
