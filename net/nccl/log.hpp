#pragma once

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
  std::string text() const;

 private:
  std::optional<File> file_;
};

// Such as "P2P/CUMEM", "SHM" and "NET/IB/GDRDMA", without the numbers of devices.
std::set<std::string> transports_in(std::string_view log);
std::string last_warning_in(std::string_view log);

}  // namespace ringfault::nccl
