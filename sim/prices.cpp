#include "ringfault/sim/prices.hpp"

#include <algorithm>

namespace ringfault::sim {
namespace {

// Without a model the activations' size is unknown, so a scan of them has this assumed cost.
constexpr double kActivationScanShare = 0.005;
// A check of a product sums the first factor, multiplies by the second, and scores the result.
constexpr double kKernelsOfACheck = 3;

Price& price_of(std::vector<Price>& prices, Measurement measurement) {
  return *std::ranges::find_if(prices,
                               [&](const Price& price) { return price.of.has(measurement); });
}

// Clipping summarizes the reduced gradient in any case.
std::vector<Price> trainer_prices(const Table& sim, const Workload& workload) {
  using enum Measurement;
  const double gradient = workload.gradient_bytes(), weights = workload.weights_bytes();
  const double optimizer = workload.optimizer_bytes();
  const auto tensors = static_cast<double>(sim.integer("tensors", 300, {1, 1'000'000}));
  const auto segments = static_cast<double>(
      SketchShape(static_cast<std::int64_t>(gradient / sizeof(float))).segments);
  const double matmul_share =
      workload.model() && !sim.has("matmul_share") ? 0 : sim.number("matmul_share", 0.1, {0, 100});
  const Duration pass = workload.slowest_usual_time();
  const auto assumed = [&](Measurement measurement, double gathered, double share) {
    return Price{
        .of = {measurement}, .gathered = gathered, .compute = pass * share, .assumed_share = share};
  };
  return {
      {{own_summary}, gradient, 0, sizeof(Summary)},
      {{own_loss}, 0, 0, sizeof(float)},
      {{own_sketch}, gradient},
      assumed(product_checksums, sizeof(WorstOperation), matmul_share),
      assumed(recomputed_activations, sizeof(WorstOperation), kActivationScanShare),
      assumed(attention_identities, sizeof(WorstOperation), kActivationScanShare),
      assumed(activations_seal, 0, kActivationScanShare),
      {{recomputed_summary}, gradient, 0, sizeof(Summary), pass},
      {{recomputed_sketch}, gradient, 0, sizeof(double), pass, segments * sizeof(Sketch::Segment)},
      {{reduced_sketch}, gradient, 0, sizeof(double), {}, 0, segments * 2 * sizeof(double)},
      // A buffer is sealed and then verified. Clipping's pass verifies the reduced gradient.
      {{weights_seal}, 0, 2 * weights},
      {{optimizer_seal}, 0, 2 * optimizer},
      {{gradient_seal}, 0, 3 * gradient},
      {{weights_seal, optimizer_seal, gradient_seal, activations_seal}, 0, 0, sizeof(unsigned)},
      {{weights_fingerprint}, 0, weights, sizeof(std::uint64_t)},
      {{moment_bounds}, optimizer, 0, sizeof(double)},
      // It zeroes a buffer, twice adds the weights to it (two reads and a write), and summarizes
      // it.
      {{weight_movement}, 8 * weights, 0, sizeof(double) * tensors},
  };
}

// The guard measures inside each micro-batch's passes, so a pipeline's bubble grows with it.
void price_the_passes(const Table& sim, const Workload& workload, const GpuPreset& gpu,
                      const ScanRates& rates, std::vector<Price>& prices) {
  using enum Measurement;
  const Decoder& model = *workload.model();
  const ParallelDims& dims = model.dims;
  const double passes =
      static_cast<double>(model.micro_batches) + (dims.pipeline - 1.0) / dims.virtual_stages;
  const double blocks = passes * model.most_layers_on_a_stage();
  const double gradients = passes * workload.gathered_bytes();
  for (const Measurement each : {own_summary, own_sketch, recomputed_summary, recomputed_sketch})
    price_of(prices, each).summarized = gradients;
  price_of(prices, product_checksums).sealed = gradients;

  const auto set = [&](Measurement measurement, double bytes, double rate, double operations,
                       double kernels) {
    Price& price = price_of(prices, measurement);
    price.compute = Duration(bytes / rate) + gpu.kernel_time * operations * kernels;
    price.assumed_share = 0;
    price.operations = operations;
  };
  // Each linear layer has a forward product and two backward ones, and may compute the first again.
  const double products = model.recompute ? 4 : 3;
  double bytes = passes * 3 * product_bytes(model, model.output_layer());
  for (const Decoder::Linear& linear : model.linears())
    bytes += blocks * products * product_bytes(model, linear);
  if (!sim.has("matmul_share")) {
    set(product_checksums, bytes, rates.summarize,
        blocks * products * static_cast<double>(model.linears().size()) + passes * 3,
        kKernelsOfACheck);
  }
  // Queries, keys, values and the output, each with its gradient.
  const double heads = 2 * model.activation_bytes() / dims.tensor + model.key_value_bytes();
  set(attention_identities, blocks * 2 * heads, rates.summarize, blocks, kKernelsOfACheck);
  // In both forward passes: the block's last saved activation, and the two that it sends to its
  // tensor-parallel group.
  const double saved = model.tokens() * model.linears().back().depth * model.value_bytes;
  const double sent = dims.tensor > 1 ? 2 : 0, twice = model.recompute ? 2 * blocks : 0;
  set(recomputed_activations, twice * (saved + sent * model.activation_bytes()), rates.fingerprint,
      twice * (1 + sent), 1);
}

}  // namespace

std::vector<Price> read_prices(const Table& sim, const Workload& workload, const GpuPreset* gpu,
                               const ScanRates& rates) {
  std::vector<Price> prices = trainer_prices(sim, workload);
  if (gpu == nullptr) return prices;
  // Another thread exchanges the guard's scores during the next step, so no step waits for them.
  for (Price& price : prices) price.gathered = price.added_up = 0;
  // The guard cannot share the pass that clipping makes.
  const ParallelDims& dims = workload.dims();
  const int shards = dims.sharding == ParallelDims::Sharding::full ? dims.shards : 1;
  prices.push_back({{Measurement::reduced_summary}, workload.gradient_bytes() / shards});
  price_of(prices, Measurement::product_checksums).sealed = workload.gradient_bytes();
  if (workload.model()) price_the_passes(sim, workload, *gpu, rates, prices);
  return prices;
}

// It adds the two again, which moves three gradients, and takes three fingerprints.
void price_sums_of_gradients(const Workload& workload, std::vector<Price>& prices) {
  if (!workload.model() || workload.dims().sharding == ParallelDims::Sharding::full) return;
  const auto sums = static_cast<double>(workload.model()->micro_batches - 1);
  price_of(prices, Measurement::product_checksums).fingerprinted +=
      6 * sums * workload.gathered_bytes();
}

std::string guard_obstacle(const CheckSettings& check, const Workload& workload) {
  using enum Measurement;
  const ParallelDims& dims = workload.dims();
  const MeasurementSet needs = check.needs();
  const bool needs_the_mean = std::ranges::any_of(check.rules, &CheckRule::needs_the_mean);
  const bool needs_replicas =
      needs_the_mean || needs.has_any_of({recomputed_summary, recomputed_sketch});
  if (dims.pipeline > 1 &&
      (needs_replicas || needs.has_any_of({recompute_on_spike, weight_movement})))
    return "it does not work with pipeline parallelism";
  if (dims.tensor > 1 && needs_replicas) return "it does not work with tensor parallelism";
  if (dims.sharding == ParallelDims::Sharding::full && dims.shards > 1) {
    if (needs_the_mean) return "it does not work with sharded weights";
    if (needs.has(weights_fingerprint) && dims.shards == dims.copies() && dims.tensor == 1)
      return "no weight has a copy";
  }
  if (needs.has(recomputed_activations) && workload.model() && !workload.model()->recompute)
    return "it needs model.recompute = true";
  return needs.has(activations_seal) ? "it cannot seal activations" : "";
}

}  // namespace ringfault::sim
