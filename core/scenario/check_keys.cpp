#include "ringfault/core/scenario/check_keys.hpp"

namespace ringfault {
namespace {

constexpr IntegerRange kHistoryWindows{5, 10'000};

}  // namespace

std::optional<Step> read_interval(const Table& root, std::string_view check) {
  const bool costly = check == "replay" || check == "fingerprint";
  const bool chosen = root.has("checks");
  const Table checks = root.table("checks");
  if (!(chosen ? checks.has(check) : costly || check == "nonfinite")) return std::nullopt;
  return checks.table(check).integer("every", costly ? 10 : 1, {1});
}

Limit read_bound(const Table& table) {
  return {table.number("threshold", 1, {}), Limit::Kind::bound};
}

AuditOptions AuditOptions::read(const Table& settings, AuditOptions usual) {
  return {settings.number("tolerance", usual.tolerance, {0, 1}),
          settings.choice("third_opinion", usual.ask_cpu ? "cpu" : "none", {"none", "cpu"}) == 1};
}

Limit AuditOptions::limit() const {
  return {tolerance, tolerance > 0 ? Limit::Kind::statistical : Limit::Kind::exact, "tolerance"};
}

SealSettings SealSettings::read(const Table& table) {
  return {table.boolean("weights", true), table.boolean("optimizer", true),
          table.boolean("gradients", true)};
}

SpikeSettings SpikeSettings::read(std::string_view check, const Table& table) {
  SpikeSettings settings{.norm = check != "loss", .loss = check != "norm"};
  const bool preset =
      check == "megatron" || table.choice("preset", "none", {"none", "megatron"}) == 1;
  settings.against =
      preset ? Against::first_steps
             : static_cast<Against>(table.choice("against", "both", {"both", "history", "peers"}));
  const double usual_threshold = check == "norm" ? 5 : 1.5;
  settings.window = table.integer("window", preset ? 100 : 50, kHistoryWindows);
  settings.threshold = table.number("threshold", preset ? 10 : usual_threshold, {1});
  settings.reduced = check == "norm" && table.has("reduced") && table.boolean("reduced", false);
  settings.audit = AuditOptions::read(table, kConfirmingAudit);
  return settings;
}

UpdateSettings UpdateSettings::read(const Table& table) {
  return {table.number("threshold", 10, {1}),
          static_cast<std::size_t>(table.integer("window", 20, kHistoryWindows))};
}

}  // namespace ringfault
