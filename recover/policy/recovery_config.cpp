#include "ringfault/recover/policy/recovery_config.hpp"

namespace ringfault {

RecoveryConfig RecoveryConfig::read(const Table& root) {
  const Table table = root.table("recovery");
  RecoveryConfig config;
  config.enabled = table.boolean("enabled", config.enabled);
  config.max_retries = table.integer("max_retries", config.max_retries, {0, 1'000'000});
  config.window = static_cast<Window>(table.choice("window", "ledger", {"last_clean", "ledger"}));
  config.keep_transient = table.boolean("keep_transient", config.keep_transient);
  config.retests =
      table.integer("retests", config.retests, {config.keep_transient ? 1 : 0, 100'000});
  config.risk = table.number("risk", config.risk, {1e-9, 0.5});
  config.no_spare =
      static_cast<NoSpare>(table.choice("no_spare", "stop", {"stop", "shrink", "restart"}));
  return config;
}

}  // namespace ringfault
