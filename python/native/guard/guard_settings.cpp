#include "ringfault/python/native/guard/guard_settings.hpp"

#include <algorithm>
#include <array>

#include "ringfault/core/scenario/document.hpp"
#include "ringfault/python/native/guard/bindings.hpp"
#include "ringfault/recover/risk/rollback_risk.hpp"

namespace ringfault::python {

GuardSettings::GuardSettings(const std::filesystem::path& path,
                             const std::optional<std::string>& text,
                             const std::vector<std::string>& changes) {
  Document document = text ? Document::parse(*text, path) : Document::load(path);
  for (const std::string& change : changes) document.set(change, "changes");
  const Table root = document.root();
  read_checks(root);
  read_guard(root.table("guard"), path);
  operations = OperationsConfig::read(root);
  has_faults = root.has("faults") && !root.tables("faults").empty();

  const Table recovery = root.table("recovery");
  recovers = recovery.boolean("enabled", recovers);
  max_retries = recovery.integer("max_retries", max_retries, {0, 1'000'000});
  walks_back = recovery.choice("window", "ledger", {"last_clean", "ledger"}) == 1;
  retests = recovery.integer("retests", walks_back ? retests : 0, {0, 100'000});
  risk = read_risk_limit(recovery);
  const Table cluster = root.table("cluster");
  if (cluster.has("gpus_per_node"))
    gpus_per_node = static_cast<int>(cluster.integer("gpus_per_node", 1, {1, 1024}));

  std::vector<std::string> notes;
  for (const char* key : {"keep_transient", "no_spare"}) recovery.ignore(key, notes);
  for (const char* key : {"seed", "cluster", "model", "data", "train", "noise", "faults", "expect",
                          "damage", "campaign", "network", "links", "sim", "plan", "slow_gpus",
                          "control", "report", "teardown"})
    root.ignore(key, notes);
  document.refuse_unknown_keys();
}

void GuardSettings::read_checks(const Table& root) {
  for (const char* name : {"nonfinite", "replay", "fingerprint", "seal", "reduce", "norm", "loss",
                           "megatron", "moments", "update"}) {
    const std::optional<Step> every = read_interval(root, name);
    if (!every) continue;
    const Table table = root.table("checks").table(name);
    const Limit limit = read_check(name, table);
    checks.push_back({name, *every, limit, table.inline_text({"every", limit.key})});
  }
  root.table("checks").forbid("matmul",
                              "needs ringfault's own products, and a PyTorch job has none");
  for (const char* name : {"skips", "rows", "transfers", "dispatch", "checkpoint"})
    root.table("checks").forbid(
        name, "watches ringfault's own trainer, and is not available in a PyTorch job");
}

Limit GuardSettings::read_check(const std::string& name, const Table& table) {
  if (name == "replay") {
    const AuditOptions options = AuditOptions::read(table, {});
    if (options.ask_cpu) table.fail("third_opinion", "PyTorch gives other bits on a CPU");
    return options.limit();
  }
  if (name == "reduce" || name == "moments") return read_bound(table);
  if (name == "norm" || name == "loss" || name == "megatron")
    return (spikes[name] = SpikeSettings::read(name, table)).limit();
  if (name == "update") return (update = UpdateSettings::read(table)).limit();
  if (name == "seal") seal = SealSettings::read(table);
  return {};
}

void GuardSettings::read_guard(const Table& table, const std::filesystem::path& path) {
  observe = table.boolean("observe", false);
  state_dir = std::filesystem::absolute(
      table.path("state_dir").value_or(path.parent_path() / "ringfault-state"));
  scores = table.path("scores");
  clip_norm = table.number("clip_norm", 0, {});
  for (const Check& check : checks)
    max_rollback = std::max(max_rollback, 100 * std::min<Step>(check.every, 1'000'000'000));
  max_rollback = table.integer("max_rollback", max_rollback, {1});
  timeout = table.duration("timeout", "10min");
  teardown_warning = table.duration("teardown_warning", "5s");
  teardown_timeout = table.duration_or_zero("teardown_timeout", "0s");
}

void bind_guard_settings(nb::module_& module) {
  using Check = GuardSettings::Check;
  using Self = GuardSettings;
  nb::class_<Self>(module, "Settings")
      .def(nb::init<const std::filesystem::path&, const std::optional<std::string>&,
                    const std::vector<std::string>&>(),
           nb::arg(), nb::arg().none(), nb::arg())
      .def_prop_ro("checks",
                   [](const Self& self) {
                     constexpr std::array kKinds{"exact", "bound", "statistical"};
                     nb::list rows;
                     for (const Check& check : self.checks) {
                       rows.append(nb::make_tuple(check.name, check.every, check.limit.threshold,
                                                  kKinds.at(static_cast<int>(check.limit.kind)),
                                                  check.limit.key, check.keys));
                     }
                     return rows;
                   })
      .def_prop_ro("sealed",
                   [](const Self& self) {
                     return std::tuple(self.seal.weights, self.seal.optimizer, self.seal.gradients);
                   })
      .def_prop_ro("reduced_norm",
                   [](const Self& self) {
                     return self.spikes.contains("norm") && self.spikes.at("norm").reduced;
                   })
      .def_prop_ro("timeout", [](const Self& self) { return self.timeout.count(); })
      .def_prop_ro("teardown_warning",
                   [](const Self& self) { return self.teardown_warning.count(); })
      .def_prop_ro("teardown_timeout",
                   [](const Self& self) { return self.teardown_timeout.count(); })
      .def_ro("recovers", &Self::recovers)
      .def_ro("walks_back", &Self::walks_back)
      .def_ro("max_retries", &Self::max_retries)
      .def_ro("retests", &Self::retests)
      .def_ro("risk", &Self::risk)
      .def_ro("max_rollback", &Self::max_rollback)
      .def_ro("gpus_per_node", &Self::gpus_per_node)
      .def_ro("has_faults", &Self::has_faults)
      .def_ro("observe", &Self::observe)
      .def_rw("state_dir", &Self::state_dir)
      .def_ro("scores", &Self::scores)
      .def_ro("clip_norm", &Self::clip_norm);
}

}  // namespace ringfault::python
