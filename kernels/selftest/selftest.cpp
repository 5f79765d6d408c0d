#include "ringfault/kernels/selftest/selftest.hpp"

#include "ringfault/core/statistics.hpp"
#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "ringfault/kernels/cpu/simd_targets.hpp"
#include "ringfault/kernels/summary.hpp"

namespace ringfault::selftest {

Reference::Reference() {
  const auto backend = cpu::make_backend();
  const std::string usual_target = cpu::current_simd_target();
  cpu::force_simd_target(cpu::simd_targets().back());
  for (const OperationCase& operation_case : operation_cases()) {
    for (const Values values : {Values::ordinary, Values::hostile}) {
      rows_.push_back({operation_case, values, operation_case.results(*backend, values)});
    }
  }
  cpu::force_simd_target(usual_target);
}

std::vector<OperationResult> Reference::compare(const Backend& backend) const {
  std::vector<OperationResult> results;
  for (const auto& [operation_case, values, expected] : rows_) {
    if (results.empty() || results.back().operation != operation_case.operation) {
      results.push_back({operation_case.operation});
    }
    OperationResult& result = results.back();
    ++result.cases;
    const std::string name = operation_case.detail + (values == Values::hostile ? " hostile" : "");
    try {
      if (operation_case.results(backend, values) != expected) result.failures.push_back(name);
    } catch (const RunError& error) {
      result.failures.push_back(name + ": " + error.what());
    }
  }
  return results;
}

Bandwidth measure_bandwidth(const Backend& backend, std::int64_t bytes) {
  constexpr int kRounds = 5, kPassesPerRound = 4;
  const auto device = backend.open({});
  const Buffer input(*device, DType::f32, bytes / 4);
  const Buffer out(*device, DType::byte, sizeof(Summary));
  device->run(op::Zero{input.tensor()});
  device->run(op::Zero{out.tensor()});
  const auto rate = [&](const Operation& scan) {
    StreamMedian rates;
    for (int round = 0; round < kRounds; ++round) {
      const Stopwatch watch;
      for (int pass = 0; pass < kPassesPerRound; ++pass) device->run(scan);
      // The download waits for the device.
      device->read<Summary>(out.tensor());
      rates.add(static_cast<double>(bytes) * kPassesPerRound / watch.elapsed().count());
    }
    return rates.value().value_or(0);
  };
  return {rate(op::Fingerprint{input.tensor(), out.tensor()}),
          rate(op::Summarize{input.tensor(), out.tensor()})};
}

Soak soak(const Backend& backend, std::int64_t size, Duration duration) {
  Workbench bench(backend, Values::ordinary);
  const op::MatMul product{bench.input(DType::f32, size * size),
                           bench.input(DType::f32, size * size),
                           {},
                           bench.output(DType::f32, size * size),
                           size,
                           size,
                           size};
  const Tensor result = bench.output(DType::byte, sizeof(std::uint64_t));
  const auto compute = [&] {
    // Otherwise a write that was lost would leave the last repeat's right answer.
    bench.device().run(op::Zero{product.out});
    bench.device().run(product);
    bench.device().run(op::Fingerprint{product.out, result});
    return bench.device().read<std::uint64_t>(result);
  };
  const std::uint64_t first = compute();
  const Stopwatch watch;
  Soak outcome;
  do {
    ++outcome.repeats;
    outcome.mismatches += compute() == first ? 0 : 1;
  } while (watch.elapsed() < duration);
  return outcome;
}

}  // namespace ringfault::selftest
