#pragma once

#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

// The table [recovery].
struct RecoveryConfig {
  enum class Window : std::uint8_t { last_clean, ledger };
  enum class NoSpare : std::uint8_t { stop, shrink, restart };

  bool enabled = true;
  // Rollbacks that take no node out. See SoftwareRetries for those that do not count.
  std::int64_t max_retries = 3;
  Window window = Window::ledger;
  std::int64_t retests = 20;
  // The walk back ends when the risk of an earlier firing is under this.
  double risk = 0.01;
  // A node is kept the first time, if its fault does not repeat.
  bool keep_transient = false;
  NoSpare no_spare = NoSpare::stop;

  static RecoveryConfig read(const Table& root);
};

}  // namespace ringfault
