#include "ringfault/sim/check_costs.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"

namespace ringfault::sim {
namespace {

// In bytes a second, of the two passes that checks make.
struct ScanRates {
  double summarize = 0, fingerprint = 0;
  std::string basis;
};

struct CheckModel {
  const char* name;
  Step every;
  const char* sees;
  int chances;
  // Over the gradient, or over the weights, which are as large.
  int passes;
  double ScanRates::*rate;
  // It does another rank's forward and backward pass, on that rank's micro-batch.
  bool recomputes;
  // What every rank tells every other.
  double shared_bytes;
};

constexpr std::array kModels{
    CheckModel{"nonfinite", 1, "a NaN or an infinity", 0, 1, &ScanRates::summarize, false, 40},
    CheckModel{"replay", 10, "a GPU that miscalculates", 2, 2, &ScanRates::summarize, true, 80},
    CheckModel{"fingerprint", 10, "replicas that have come apart", 0, 1, &ScanRates::fingerprint,
               false, 8},
};

// The slowest GPU of a selftest's report, or its CPU if it had none.
ScanRates read_profile(const std::filesystem::path& path) {
  constexpr std::size_t kLargestProfile = 1 << 20;
  const std::string text = read_text_file(path, kLargestProfile);
  std::optional<ScanRates> slowest;
  bool on_gpu = false;
  try {
    const nlohmann::json report = nlohmann::json::parse(text);
    for (const nlohmann::json& device : report.at("devices")) {
      const nlohmann::json& measured = device.at("bytes_per_second");
      if (measured.is_null()) continue;
      const ScanRates rates{measured.at("summarize"), measured.at("fingerprint"),
                            "scans measured on " + device.at("hardware").get<std::string>()};
      const bool gpu = device.at("device") == "cuda";
      if (slowest && (gpu == on_gpu ? rates.summarize >= slowest->summarize : on_gpu)) continue;
      slowest = rates;
      on_gpu = gpu;
    }
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{}: is not the output of `ringfault selftest --json`: {}",
                                 path.string(), error.what()));
  }
  if (!slowest || std::min(slowest->summarize, slowest->fingerprint) < 1) {
    throw InputError(path.string() + ": has no device with a measured bandwidth");
  }
  return *slowest;
}

ScanRates read_scan_rates(const Table& sim) {
  if (const auto path = sim.path("profile")) {
    sim.forbid("scan_rate", "cannot go with a profile");
    try {
      return read_profile(*path);
    } catch (const InputError& error) {
      sim.fail("profile", error.what());
    }
  }
  const double rate = sim.rate("scan_rate", "2TB/s");
  return {rate, rate, fmt::format("scans assumed at {:g} GB/s", rate / 1e9)};
}

}  // namespace

// The fault starts anywhere between two runs of the check.
double CheckCost::mean_latency(double probability) const {
  const auto period = static_cast<double>(every);
  if (chances == 0) return (1 - probability) / probability + (period - 1) / 2;
  const double caught = -std::expm1(chances * std::log1p(-probability));
  return (period - 1) / 2 + period * (1 - caught) / caught;
}

std::vector<CheckCost> read_check_costs(const Table& root, const Topology& topology,
                                        const Workload& workload, std::vector<std::string>& notes) {
  const Table sim = root.table("sim");
  const ScanRates rates = read_scan_rates(sim);
  const auto batch =
      static_cast<double>(sim.size("batch_size", "64KiB", {1, std::int64_t{1} << 40}));
  std::vector<CheckCost> costs;
  for (const CheckModel& model : kModels) {
    std::optional<Duration> given;
    if (sim.has("costs") && sim.table("costs").has(model.name)) {
      given = sim.table("costs").duration_or_zero(model.name, "1ms");
    }
    if (!root.has("checks") || !root.table("checks").has(model.name)) continue;
    const Table settings = root.table("checks").table(model.name);
    CheckCost& cost = costs.emplace_back(CheckCost{
        model.name, settings.integer("every", model.every, {1}), model.sees, model.chances});
    const Duration scans(model.passes * workload.gradient_bytes() / rates.*model.rate);
    cost.compute =
        given.value_or(scans + (model.recomputes ? workload.slowest_usual_time() : Duration(0)));
    cost.basis = given ? "time from the scenario" : rates.basis;
    cost.messages = topology.all_gather(model.shared_bytes);
    if (!model.recomputes) continue;
    for (const Phase& phase : topology.to_next_node(batch)) cost.messages.push_back(phase);
    if (!given && workload.compute_time() == Duration(0)) {
      notes.push_back(
          fmt::format("sim.compute_time is 0, so the cost of {} lacks its main part", model.name));
    }
  }
  return costs;
}

}  // namespace ringfault::sim
