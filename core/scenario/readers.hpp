#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ringfault/core/scenario/document.hpp"

namespace ringfault {

// The commands and programs that read a scenario.
enum class Reader : std::uint8_t {
  run,
  campaign,
  sim,
  plan,
  // `ringfault run` on a scenario with [doctor].
  link_case,
  guard,
  torch_injector,
  torch_campaign,
  nccl_plugin,
};

// Call it when the reader has read its keys. It accepts the tables and keys that are for other
// readers, so that one file can serve them all, and refuses any key that is still unknown.
void finish_reading(Document& document, Reader reader, std::vector<std::string>& notes);

}  // namespace ringfault
