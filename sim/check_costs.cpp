#include "ringfault/sim/check_costs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/recover/policy/recovery_config.hpp"
#include "ringfault/sim/prices.hpp"

namespace ringfault::sim {
namespace {

constexpr MeasurementSet kRecomputed{Measurement::recomputed_summary,
                                     Measurement::recomputed_sketch};

// The default of `guard.budget`.
constexpr double kGuardBudget = 0.01;
// What the guard's sampled checks keep of it, however much the others take.
constexpr double kLeastForSamples = 0.25;
constexpr MeasurementSet kSampled{Measurement::product_checksums,
                                  Measurement::attention_identities};

// The forward pass has one of a layer's three products.
double share_checked(const CheckSettings& check) {
  return check.sample * (check.checks_forward ? 1 : 2.0 / 3);
}

// True if `one` runs in every step in which `other` does. With equal intervals, the earlier check
// pays.
bool runs_whenever(const CheckSettings& one, const CheckSettings& other,
                   bool intervals_may_change) {
  if (intervals_may_change) return &one != &other && default_interval(one.name) == 1;
  return other.every % one.every == 0 && (one.every < other.every || &one < &other);
}

bool keeps_a_ledger(const Table& root) {
  const RecoveryConfig recovery =
      root.has("recovery") ? RecoveryConfig::read(root) : RecoveryConfig();
  return recovery.enabled && recovery.window == RecoveryConfig::Window::ledger;
}

class Pricing {
 public:
  Pricing(const Table& root, const PricedJob& job)
      : job_(job),
        rates_(ScanRates::read(root.table("sim"),
                               root.table("cluster").has("gpu") ? job.gpu : nullptr)),
        batch_(static_cast<double>(
            root.table("sim").size("batch_size", "64KiB", {1, std::int64_t{1} << 40}))),
        prices_(read_prices(root.table("sim"), job.workload, job.gpu, rates_)) {
    if (job.gpu != nullptr && root.has_table("guard") &&
        root.table("guard").number("budget", kGuardBudget, {0, 1}) == 1)
      price_sums_of_gradients(job.workload, prices_);
  }

  // The guard's `matmul` compares each gradient's fingerprint with the one in its summary.
  MeasurementSet needs_of(const CheckSettings& check) const {
    MeasurementSet needs = check.needs();
    if (job_.gpu != nullptr && needs.has(Measurement::product_checksums))
      needs.add({Measurement::own_summary});
    return needs;
  }

  // As in the guard, products and attention get the same sample, and at least one operation each.
  void sample_within(double budget, MeasurementSet of_ledger,
                     std::vector<CheckSettings>& checks) const {
    std::vector<std::pair<CheckSettings*, const Price*>> sampled;
    Duration whole{0};
    for (CheckSettings& check : checks) {
      for (const Price& price : prices_) {
        if (!price.of.has_any_of(kSampled) || !check.needs().has_any_of(price.of)) continue;
        sampled.emplace_back(&check, &price);
        whole += sampled_time(price, check);
      }
    }
    Duration allowed = job_.clean_step * budget;
    if (job_.gpu != nullptr)
      allowed = std::max(allowed * kLeastForSamples, allowed - unsampled_time(of_ledger, checks));
    if (budget == 1 || whole <= allowed) return;
    for (const auto& [check, price] : sampled) {
      const double least = price->operations > 0 ? 1 / price->operations : 1e-6;
      check->sample = std::max(least, allowed / whole);
    }
  }

  CheckCost cost_of(const CheckSettings& check, MeasurementSet needs, MeasurementSet free) const {
    CheckCost cost{check, {}, rates_.basis};
    for (const Price& price : prices_) {
      if (!needs.has_any_of(price.of) || free.has_any_of(price.of)) continue;
      cost.compute += scan_time(price) + sampled_time(price, check);
      cost.scanned_bytes += price.summarized + price.fingerprinted + price.sealed * check.sample;
      cost.gathered_bytes += price.gathered;
      cost.passed_bytes += price.sent + price.added_up;
      add_messages(price, cost.messages);
      if (price.assumed_share > 0)
        cost.basis = fmt::format("{} assumed at {} of the compute", check.name,
                                 percent(price.assumed_share));
    }
    if (needs.has_any_of(kRecomputed))
      std::ranges::copy(job_.topology.to_next_node(batch_), std::back_inserter(cost.messages));
    return cost;
  }

 private:
  Duration scan_time(const Price& price) const {
    return Duration(price.summarized / rates_.summarize + price.fingerprinted / rates_.fingerprint);
  }

  Duration sampled_time(const Price& price, const CheckSettings& check) const {
    return price.compute * share_checked(check) +
           Duration(price.sealed * check.sample / rates_.fingerprint);
  }

  // Of the fingerprints and summaries in a mean step. Each is taken as often as the most frequent
  // check needs it.
  Duration unsampled_time(MeasurementSet of_ledger,
                          const std::vector<CheckSettings>& checks) const {
    Duration time{0};
    for (const Price& price : prices_) {
      double often = of_ledger.has_any_of(price.of) ? 1 : 0;
      for (const CheckSettings& check : checks) {
        if (needs_of(check).has_any_of(price.of))
          often = std::max(often, 1 / static_cast<double>(check.every));
      }
      time += scan_time(price) * often;
      if (price.of.has(Measurement::recomputed_activations)) time += price.compute * often;
    }
    return time;
  }

  void add_messages(const Price& price, std::vector<Phase>& messages) const {
    if (price.sent > 0)
      std::ranges::copy(job_.topology.to_next_node(price.sent), std::back_inserter(messages));
    // A sum goes up a binary tree and down again. Each way has the rounds of an all-gather, but
    // its messages do not grow.
    for (int way = 0; price.added_up > 0 && way < 2; ++way) {
      for (Phase round : job_.topology.all_gather(price.added_up)) {
        round.chunk_bytes = price.added_up;
        messages.push_back(round);
      }
    }
    if (price.gathered > 0)
      std::ranges::copy(job_.topology.all_gather(price.gathered), std::back_inserter(messages));
  }

  const PricedJob& job_;
  ScanRates rates_;
  double batch_;
  std::vector<Price> prices_;
};

// A sample that is given wins over the budget.
bool has_a_budget(const Table& root, bool is_guarded) {
  if (!root.has("checks")) return false;
  const Table checks = root.table("checks");
  if (checks.has("matmul") && checks.table("matmul").has("sample")) return false;
  return is_guarded || (root.has_table("guard") && root.table("guard").has("budget"));
}

// Applies [sim.costs], whose times replace the model's.
void take_given_times(const Table& sim, const Workload& workload, std::vector<CheckCost>& costs,
                      std::vector<std::string>& notes) {
  for (const CheckDefinition& check : catalog()) {
    const auto cost = std::ranges::find(costs, check.name, &CheckCost::name);
    if (sim.has("costs") && sim.table("costs").has(check.name)) {
      const Duration given = sim.table("costs").duration_or_zero(check.name, "1ms");
      if (cost == costs.end()) continue;
      cost->compute = given;
      cost->basis = "time from the scenario";
    } else if (cost != costs.end() && workload.compute_time() == Duration(0) &&
               (cost->needs().has_any_of(kRecomputed) ||
                cost->needs().has_any_of(kInsideThePass))) {
      notes.push_back(
          fmt::format("sim.compute_time is 0, so the cost of {} lacks its main part", check.name));
    }
  }
}

}  // namespace

int CheckCost::chances() const {
  if (definition_of(name).persistence != CheckDefinition::Persistence::own_step) return 0;
  // A bad GPU can also give itself away when it recomputes another's work.
  return needs().has_any_of(kRecomputed) ? 2 : 1;
}

// The fault starts anywhere between two runs of the check.
double CheckCost::mean_latency(double probability) const {
  const auto period = static_cast<double>(every);
  if (chances() == 0) return (1 - probability) / probability + (period - 1) / 2;
  const double caught = -std::expm1(chances() * std::log1p(-probability * share_checked(*this)));
  return (period - 1) / 2 + period * (1 - caught) / caught;
}

CheckCosts read_check_costs(const Table& root, const PricedJob& job, bool for_a_plan,
                            std::vector<std::string>& notes) {
  const Pricing pricing(root, job);
  std::vector<CheckSettings> checks =
      root.has("checks") ? read_catalog_checks(root) : std::vector<CheckSettings>();
  CheckCosts costs{.is_budgeted = !for_a_plan && has_a_budget(root, job.gpu != nullptr)};
  for (const char* name : kTrainerOnlyChecks) {
    if (!root.has("checks") || !root.table("checks").has(name)) continue;
    root.table("checks").ignore(name, notes);
    notes.push_back(
        fmt::format("checks.{} looks for defects in software, so its cost is not simulated", name));
  }

  // A time from [sim.costs] does not say which measurements it covers, so no other check relies on
  // it.
  const auto is_modelled = [&](const CheckSettings& check) {
    return !root.table("sim").has("costs") || !root.table("sim").table("costs").has(check.name);
  };
  const auto summarizes_each_step = [&](const CheckSettings& check) {
    return is_modelled(check) && check.every == 1 &&
           pricing.needs_of(check).has(Measurement::own_summary);
  };
  MeasurementSet of_ledger;
  if (keeps_a_ledger(root) && !checks.empty() && !for_a_plan &&
      std::ranges::none_of(checks, summarizes_each_step)) {
    of_ledger = {Measurement::own_summary};
    costs.ledger = static_cast<const StepWork&>(pricing.cost_of({}, of_ledger, {}));
  }
  if (costs.is_budgeted) {
    pricing.sample_within(root.table("guard").number("budget", kGuardBudget, {0, 1}), of_ledger,
                          checks);
  }
  for (const CheckSettings& check : checks) {
    MeasurementSet free = of_ledger;
    for (const CheckSettings& other : checks) {
      if (is_modelled(other) && runs_whenever(other, check, for_a_plan))
        free.add(pricing.needs_of(other));
    }
    costs.checks.push_back(pricing.cost_of(check, pricing.needs_of(check), free));
    if (job.gpu == nullptr) continue;
    const std::string& obstacle = costs.checks.back().obstacle =
        guard_obstacle(check, job.workload);
    if (!obstacle.empty() && !for_a_plan)
      notes.push_back(
          fmt::format("{}: has its cost simulated, but the PyTorch guard cannot run it here: {}",
                      check.origin, obstacle));
  }
  take_given_times(root.table("sim"), job.workload, costs.checks, notes);
  return costs;
}

}  // namespace ringfault::sim
