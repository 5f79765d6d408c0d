#include "ringfault/python/native/guard/guard_settings.hpp"

#include <algorithm>
#include <array>

#include "ringfault/core/scenario/document.hpp"
#include "ringfault/core/scenario/readers.hpp"
#include "ringfault/detect/catalog/guard_defaults.hpp"
#include "ringfault/python/native/guard/bindings.hpp"

namespace ringfault::python {

namespace {

std::string default_checks() {
  std::string text;
  for (const CheckDefinition& check : catalog()) {
    if (const auto every = guard_default_interval(check.name))
      text += (text.empty() ? "" : ", ") + check.name + ".every = " + std::to_string(*every);
  }
  return "checks={ " + text + " }";
}

// The rows of checks.rules.Rule.
nb::list rules_of(const GuardSettings& settings) {
  nb::list rows;
  for (const CheckSettings& check : settings.checks) {
    for (const CheckRule& rule : check.rules) {
      std::vector<std::string> needs;
      for (std::size_t i = 0; i < kMeasurementNames.size(); ++i) {
        if (rule.needs.has(static_cast<Measurement>(i))) needs.emplace_back(kMeasurementNames[i]);
      }
      rows.append(nb::make_tuple(check.name, static_cast<int>(rule.stage), needs,
                                 rule.needs_the_mean, rule.key,
                                 static_cast<int>(definition_of(check.name).persistence)));
    }
  }
  return rows;
}

}  // namespace

GuardSettings::GuardSettings(const std::filesystem::path& path,
                             const std::optional<std::string>& text,
                             const std::vector<std::string>& changes) {
  Document document = text ? Document::parse(*text, path) : Document::load(path);
  for (const std::string& change : changes) document.set(change, "changes");
  checks_are_chosen = document.root().has("checks");
  if (!checks_are_chosen) document.set(default_checks(), "the default checks");
  const Table root = document.root();
  read_checks(root);
  read_guard(root.table("guard"), path);
  operations = OperationsConfig::read(root);
  has_faults = root.has("faults") && !root.tables("faults").empty();

  recovery = RecoveryConfig::read(root);
  const Table cluster = root.table("cluster");
  if (cluster.has("gpus_per_node"))
    gpus_per_node = static_cast<int>(cluster.integer("gpus_per_node", 1, {1, 1024}));

  std::vector<std::string> notes;
  finish_reading(document, Reader::guard, notes);
}

void GuardSettings::read_checks(const Table& root) {
  const bool has_sample =
      root.table("checks").has("matmul") && root.table("checks").table("matmul").has("sample");
  for (const CheckSettings& check : read_catalog_checks(root)) {
    const Table table = root.table("checks").table(check.name);
    const MeasurementSet needs = check.needs();
    if (needs.has(Measurement::activations_seal))
      table.fail("activations",
                 "is not available in a PyTorch job; `recompute` sees the saved input of a block");
    if (needs.has(Measurement::product_checksums)) {
      if (has_sample) sample = check.sample;
      checks_forward = check.checks_forward;
    }
    const bool recomputes =
        needs.has_any_of({Measurement::recomputed_summary, Measurement::recomputed_sketch});
    if (recomputes && AuditOptions::read(table, {}).ask_cpu)
      table.fail("third_opinion", "PyTorch gives other bits on a CPU");
    checks.push_back(
        {check, table.inline_text({"every", check.limit.key, has_sample ? "" : "sample"})});
  }
  for (const char* name : kTrainerOnlyChecks)
    root.table("checks").forbid(
        name, "watches ringfault's own trainer, and is not available in a PyTorch job");
}

void GuardSettings::read_guard(const Table& table, const std::filesystem::path& path) {
  observe = table.boolean("observe", false);
  state_dir = std::filesystem::absolute(
      table.path("state_dir").value_or(path.parent_path() / "ringfault-state"));
  scores = table.path("scores");
  step_times = table.boolean("step_times", false);
  budget = table.number("budget", budget, {0, 1});
  if (table.has("wait")) waits = table.boolean("wait", false);
  clip_norm = table.number("clip_norm", 0, {});
  for (const Check& check : checks)
    max_rollback = std::max(max_rollback, 100 * std::min<Step>(check.every, 1'000'000'000));
  max_rollback = table.integer("max_rollback", max_rollback, {1});
  timeout = table.duration("timeout", "10min");
  teardown_warning = table.duration("teardown_warning", "5s");
  teardown_timeout = table.duration_or_zero("teardown_timeout", "0s");
}

void bind_guard_settings(nb::module_& module) {
  module.def("what_it_sees", [](const std::string& check) { return definition_of(check).sees; });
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
      .def_prop_ro("rules", rules_of)
      .def_prop_ro("timeout", [](const Self& self) { return self.timeout.count(); })
      .def_prop_ro("teardown_warning",
                   [](const Self& self) { return self.teardown_warning.count(); })
      .def_prop_ro("teardown_timeout",
                   [](const Self& self) { return self.teardown_timeout.count(); })
      .def_prop_ro("recovers", [](const Self& self) { return self.recovery.enabled; })
      .def_prop_ro(
          "walks_back",
          [](const Self& self) { return self.recovery.window == RecoveryConfig::Window::ledger; })
      .def_prop_ro("max_retries", [](const Self& self) { return self.recovery.max_retries; })
      .def_prop_ro("retests", [](const Self& self) { return self.recovery.retests; })
      .def_prop_ro("risk", [](const Self& self) { return self.recovery.risk; })
      .def_ro("checks_are_chosen", &Self::checks_are_chosen)
      .def_ro("sample", &Self::sample)
      .def_ro("checks_forward", &Self::checks_forward)
      .def_ro("budget", &Self::budget)
      .def_ro("waits", &Self::waits)
      .def_ro("max_rollback", &Self::max_rollback)
      .def_ro("gpus_per_node", &Self::gpus_per_node)
      .def_ro("has_faults", &Self::has_faults)
      .def_ro("observe", &Self::observe)
      .def_rw("state_dir", &Self::state_dir)
      .def_ro("scores", &Self::scores)
      .def_ro("step_times", &Self::step_times)
      .def_ro("clip_norm", &Self::clip_norm);
}

}  // namespace ringfault::python
