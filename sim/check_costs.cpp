#include "ringfault/sim/check_costs.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"
#include "ringfault/core/json_input.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::sim {
namespace {

// In bytes a second, of the two passes that checks make.
struct ScanRates {
  double summarize = 0, fingerprint = 0;
  std::string basis;
};

// In bytes, on one GPU. The weights are as large as the gradient.
struct StateSizes {
  double gradient = 0, optimizer = 0;
  double tensors = 0;
  // What the checksums of all products take, as a share of the compute.
  double matmul_share = 0;
};

// What one run of a check does on each GPU.
struct CheckWork {
  // Bytes, at the two rates.
  double summarized = 0, fingerprinted = 0;
  // The bytes that every rank tells every other, for each time that it does.
  std::vector<double> shared;
  double compute_share = 0;
  // It does another rank's forward and backward pass, on that rank's micro-batch.
  bool recomputes = false;
};

struct CheckModel {
  const char* name;
  Step every;
  const char* sees;
  int chances;
  CheckWork (*work)(const CheckSettings&, const StateSizes&);
};

// Of a Summary, and of the 64 sums and 64 magnitudes of a Sketch.
constexpr double kSummaryBytes = 40, kSketchBytes = 512;

CheckWork work_of_summary(const CheckSettings& /*settings*/, const StateSizes& sizes) {
  return {sizes.gradient, 0, {kSummaryBytes}};
}

CheckWork work_of_replay(const CheckSettings& settings, const StateSizes& sizes) {
  const auto shared = settings.threshold > 0 ? std::vector{8 + kSketchBytes, kSketchBytes}
                                             : std::vector{2 * kSummaryBytes};
  return {2 * sizes.gradient, 0, shared, 1, true};
}

CheckWork work_of_fingerprint(const CheckSettings& /*settings*/, const StateSizes& sizes) {
  return {0, sizes.gradient, {8}};
}

// Each buffer is sealed and verified. The pass for clipping verifies the reduced gradient.
CheckWork work_of_seal(const CheckSettings& settings, const StateSizes& sizes) {
  const int passes = (settings.weights ? 2 : 0) + (settings.gradients ? 3 : 0);
  return {0, passes * sizes.gradient + (settings.optimizer ? 2 * sizes.optimizer : 0), {4}};
}

CheckWork work_of_reduce(const CheckSettings& /*settings*/, const StateSizes& sizes) {
  return {2 * sizes.gradient, 0, {kSketchBytes, kSketchBytes}};
}

CheckWork work_of_matmul(const CheckSettings& settings, const StateSizes& sizes) {
  return {0, 0, {16}, settings.sample * sizes.matmul_share};
}

CheckWork work_of_loss(const CheckSettings& /*settings*/, const StateSizes& /*sizes*/) {
  return {0, 0, {4}};
}

CheckWork work_of_megatron(const CheckSettings& /*settings*/, const StateSizes& sizes) {
  return {sizes.gradient, 0, {kSummaryBytes, 4}};
}

CheckWork work_of_moments(const CheckSettings& /*settings*/, const StateSizes& sizes) {
  return {sizes.optimizer, 0, {8}};
}

// It zeroes a buffer, twice adds the weights to it (two reads and a write), and summarizes it.
CheckWork work_of_update(const CheckSettings& /*settings*/, const StateSizes& sizes) {
  return {8 * sizes.gradient, 0, {8 * sizes.tensors}};
}

// In the order of detect/check_table.cpp.
constexpr std::array kModels{
    CheckModel{"nonfinite", 1, "a NaN or an infinity", 0, work_of_summary},
    CheckModel{"replay", 10, "a GPU that miscalculates", 2, work_of_replay},
    CheckModel{"fingerprint", 10, "replicas that have come apart", 0, work_of_fingerprint},
    CheckModel{"seal", 1, "a buffer that changes at rest", 1, work_of_seal},
    CheckModel{"reduce", 1, "a wrong all-reduce", 1, work_of_reduce},
    CheckModel{"matmul", 1, "a wrong matrix product", 1, work_of_matmul},
    CheckModel{"norm", 1, "a spike in a gradient's norm", 1, work_of_summary},
    CheckModel{"loss", 1, "a spike in a loss", 1, work_of_loss},
    CheckModel{"megatron", 1, "a spike in a norm or a loss", 1, work_of_megatron},
    CheckModel{"moments", 1, "Adam's state out of its bounds", 1, work_of_moments},
    CheckModel{"update", 1, "a tensor that jumps or sticks", 1, work_of_update},
};

StateSizes read_state_sizes(const Table& sim, const Workload& workload) {
  const double gradient = workload.gradient_bytes();
  return {gradient,
          sim.has("optimizer_size")
              ? static_cast<double>(sim.size("optimizer_size", "2GiB", {0, std::int64_t{1} << 50}))
              : 2 * gradient,
          static_cast<double>(sim.integer("tensors", 300, {1, 1'000'000})),
          sim.number("matmul_share", 0.1, {0, 100})};
}

// The slowest GPU of a selftest's report, or its CPU if it had none.
ScanRates read_profile(const std::filesystem::path& path) {
  constexpr std::size_t kLargestProfile = 1 << 20;
  const std::string text = read_text_file(path, kLargestProfile);
  std::optional<ScanRates> slowest;
  bool on_gpu = false;
  try {
    const nlohmann::json report = parse_json(text);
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
  const double caught = -std::expm1(chances * std::log1p(-probability * settings.sample));
  return (period - 1) / 2 + period * (1 - caught) / caught;
}

std::vector<std::string> costed_checks() {
  std::vector<std::string> names;
  names.reserve(kModels.size());
  for (const CheckModel& model : kModels) names.emplace_back(model.name);
  return names;
}

std::vector<CheckCost> read_check_costs(const Table& root, const Topology& topology,
                                        const Workload& workload, std::vector<std::string>& notes) {
  const Table sim = root.table("sim");
  const ScanRates rates = read_scan_rates(sim);
  const auto batch =
      static_cast<double>(sim.size("batch_size", "64KiB", {1, std::int64_t{1} << 40}));
  const StateSizes sizes = read_state_sizes(sim, workload);
  for (const char* name : {"skips", "rows", "transfers", "dispatch", "checkpoint"}) {
    if (!root.has("checks") || !root.table("checks").has(name)) continue;
    root.table("checks").ignore(name, notes);
    notes.push_back(
        fmt::format("checks.{} looks for defects in software, and is not costed", name));
  }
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
    cost.settings = CheckSettings::read(model.name, settings);
    const CheckWork work = model.work(cost.settings, sizes);
    const Duration scans(work.summarized / rates.summarize +
                         work.fingerprinted / rates.fingerprint);
    cost.compute = given.value_or(scans + workload.slowest_usual_time() * work.compute_share);
    cost.basis = given ? "time from the scenario" : rates.basis;
    if (!given && work.compute_share > 0 && !work.recomputes)
      cost.basis =
          fmt::format("checksums assumed at {} of the compute", percent(sizes.matmul_share));
    for (const double bytes : work.shared)
      std::ranges::copy(topology.all_gather(bytes), std::back_inserter(cost.messages));
    if (work.recomputes)
      std::ranges::copy(topology.to_next_node(batch), std::back_inserter(cost.messages));
    if (!given && work.compute_share > 0 && workload.compute_time() == Duration(0)) {
      notes.push_back(
          fmt::format("sim.compute_time is 0, so the cost of {} lacks its main part", model.name));
    }
  }
  return costs;
}

}  // namespace ringfault::sim
