#include "ringfault/sim/check_costs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/recover/policy/recovery_config.hpp"
#include "ringfault/sim/scan_rates.hpp"

namespace ringfault::sim {
namespace {

// What each GPU does to take one measurement.
struct Price {
  MeasurementSet of;
  // The bytes that it scans at each of the two ScanRates, and the bytes that it tells all ranks.
  double summarized = 0, fingerprinted = 0, gathered = 0;
  // As a share of a step's compute.
  double compute_share = 0;
  // The bytes that it sends to another node, and the bytes that all ranks add up.
  double sent = 0, added_up = 0;
};

constexpr MeasurementSet kRecomputed{Measurement::recomputed_summary,
                                     Measurement::recomputed_sketch};

// The simulator does not know the activations' size, so a scan of them has this assumed cost.
constexpr double kActivationScanShare = 0.005;

// The weights are as large as the gradient. Clipping summarizes the reduced gradient in any case.
std::vector<Price> read_prices(const Table& sim, const Workload& workload) {
  using enum Measurement;
  const double gradient = workload.gradient_bytes();
  const double optimizer =
      sim.has("optimizer_size")
          ? static_cast<double>(sim.size("optimizer_size", "2GiB", {0, std::int64_t{1} << 50}))
          : 2 * gradient;
  const auto tensors = static_cast<double>(sim.integer("tensors", 300, {1, 1'000'000}));
  const auto segments = static_cast<double>(
      SketchShape(static_cast<std::int64_t>(gradient / sizeof(float))).segments);
  return {
      {{own_summary}, gradient, 0, sizeof(Summary)},
      {{own_loss}, 0, 0, sizeof(float)},
      {{own_sketch}, gradient},
      {{product_checksums},
       0,
       0,
       sizeof(WorstOperation),
       sim.number("matmul_share", 0.1, {0, 100})},
      {{recomputed_activations}, 0, 0, sizeof(WorstOperation), kActivationScanShare},
      {{attention_identities}, 0, 0, sizeof(WorstOperation), kActivationScanShare},
      {{activations_seal}, 0, 0, 0, kActivationScanShare},
      {{recomputed_summary}, gradient, 0, sizeof(Summary), 1},
      {{recomputed_sketch}, gradient, 0, sizeof(double), 1, segments * sizeof(Sketch::Segment)},
      {{reduced_sketch}, gradient, 0, sizeof(double), 0, 0, segments * 2 * sizeof(double)},
      // A buffer is sealed and then verified. Clipping's pass verifies the reduced gradient.
      {{weights_seal}, 0, 2 * gradient},
      {{optimizer_seal}, 0, 2 * optimizer},
      {{gradient_seal}, 0, 3 * gradient},
      {{weights_seal, optimizer_seal, gradient_seal, activations_seal}, 0, 0, sizeof(unsigned)},
      {{weights_fingerprint}, 0, gradient, sizeof(std::uint64_t)},
      {{moment_bounds}, optimizer, 0, sizeof(double)},
      // It zeroes a buffer, twice adds the weights to it (two reads and a write), and summarizes
      // it.
      {{weight_movement}, 8 * gradient, 0, sizeof(double) * tensors},
  };
}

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
  Pricing(const Table& sim, const Topology& topology, const Workload& workload)
      : topology_(topology),
        workload_(workload),
        rates_(ScanRates::read(sim)),
        batch_(static_cast<double>(sim.size("batch_size", "64KiB", {1, std::int64_t{1} << 40}))),
        prices_(read_prices(sim, workload)) {}

  CheckCost cost_of(const CheckSettings& check, MeasurementSet needs, MeasurementSet free) const {
    CheckCost cost{check, {}, rates_.basis};
    for (const Price& price : prices_) {
      if (!needs.has_any_of(price.of) || free.has_any_of(price.of)) continue;
      cost.compute +=
          Duration(price.summarized / rates_.summarize + price.fingerprinted / rates_.fingerprint) +
          workload_.slowest_usual_time() * price.compute_share * share_checked(check);
      cost.scanned_bytes += price.summarized + price.fingerprinted;
      cost.gathered_bytes += price.gathered;
      cost.passed_bytes += price.sent + price.added_up;
      add_messages(price, cost.messages);
      if (price.of.has_any_of(kInsideThePass) && price.compute_share > 0)
        cost.basis = fmt::format("{} assumed at {} of the compute", check.name,
                                 percent(price.compute_share));
    }
    if (needs.has_any_of(kRecomputed))
      std::ranges::copy(topology_.to_next_node(batch_), std::back_inserter(cost.messages));
    return cost;
  }

 private:
  void add_messages(const Price& price, std::vector<Phase>& messages) const {
    if (price.sent > 0)
      std::ranges::copy(topology_.to_next_node(price.sent), std::back_inserter(messages));
    // A sum goes up a binary tree and down again. Each way has the rounds of an all-gather, but
    // its messages do not grow.
    for (int way = 0; price.added_up > 0 && way < 2; ++way) {
      for (Phase round : topology_.all_gather(price.added_up)) {
        round.chunk_bytes = price.added_up;
        messages.push_back(round);
      }
    }
    if (price.gathered > 0)
      std::ranges::copy(topology_.all_gather(price.gathered), std::back_inserter(messages));
  }

  const Topology& topology_;
  const Workload& workload_;
  ScanRates rates_;
  double batch_;
  std::vector<Price> prices_;
};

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

CheckCosts read_check_costs(const Table& root, const Topology& topology, const Workload& workload,
                            bool intervals_may_change, std::vector<std::string>& notes) {
  const Pricing pricing(root.table("sim"), topology, workload);
  const std::vector<CheckSettings> checks =
      root.has("checks") ? read_catalog_checks(root) : std::vector<CheckSettings>();
  for (const char* name : kTrainerOnlyChecks) {
    if (!root.has("checks") || !root.table("checks").has(name)) continue;
    root.table("checks").ignore(name, notes);
    notes.push_back(
        fmt::format("checks.{} looks for defects in software, and is not costed", name));
  }

  // A time from [sim.costs] does not say which measurements it covers, so no other check relies on
  // it.
  const auto is_modelled = [&](const CheckSettings& check) {
    return !root.table("sim").has("costs") || !root.table("sim").table("costs").has(check.name);
  };
  CheckCosts costs;
  const auto summarizes_each_step = [&](const CheckSettings& check) {
    return is_modelled(check) && check.every == 1 && check.needs().has(Measurement::own_summary);
  };
  MeasurementSet of_ledger;
  if (keeps_a_ledger(root) && !checks.empty() && !intervals_may_change &&
      std::ranges::none_of(checks, summarizes_each_step)) {
    of_ledger = {Measurement::own_summary};
    costs.ledger = static_cast<const StepWork&>(pricing.cost_of({}, of_ledger, {}));
  }
  for (const CheckSettings& check : checks) {
    MeasurementSet free = of_ledger;
    for (const CheckSettings& other : checks) {
      if (is_modelled(other) && runs_whenever(other, check, intervals_may_change))
        free.add(other.needs());
    }
    costs.checks.push_back(pricing.cost_of(check, check.needs(), free));
  }
  take_given_times(root.table("sim"), workload, costs.checks, notes);
  return costs;
}

}  // namespace ringfault::sim
