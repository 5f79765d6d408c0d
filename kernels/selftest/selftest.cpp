#include "ringfault/kernels/selftest/selftest.hpp"

#include <cmath>
#include <cstring>

#include "ringfault/core/statistics.hpp"
#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "ringfault/kernels/cpu/simd_targets.hpp"
#include "ringfault/kernels/summary.hpp"

namespace ringfault::selftest {
namespace {

std::vector<float> numbers_in(const std::string& bytes, DType type) {
  const std::int64_t size = bytes_per_element(type);
  std::vector<float> numbers(bytes.size() / size);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    std::memcpy(reinterpret_cast<char*>(&numbers[i]) + 4 - size, &bytes[i * size], size);
  }
  return numbers;
}

// The part of the tolerance that goes by the whole tensor is for sums that cancel.
bool is_close(const std::string& bytes, const std::string& expected_bytes, DType type) {
  if (bytes == expected_bytes || (type != DType::f32 && type != DType::bf16)) {
    return bytes == expected_bytes;
  }
  const std::vector<float> numbers = numbers_in(bytes, type);
  const std::vector<float> expected = numbers_in(expected_bytes, type);
  double squares = 0;
  for (const double value : expected) squares += value * value;
  const double typical = std::sqrt(squares / static_cast<double>(expected.size()));
  return std::ranges::equal(numbers, expected, [&](float got, float wanted) {
    return std::abs(got - wanted) <= 0.02 * std::abs(wanted) + 0.05 * typical;
  });
}

}  // namespace

OperationResult merged(const std::string& name, const std::vector<OperationResult>& results) {
  OperationResult all{name};
  for (const auto& [operation, cases, failures] : results) {
    all.cases += cases;
    for (const std::string& failure : failures) all.failures.push_back(operation + " " += failure);
  }
  return all;
}

bool Reference::Row::is_met_by(const Backend& backend) const {
  const std::vector<std::string> got = operation_case.results(backend, values);
  if (got == results || backend.exact()) return got == results;
  for (std::size_t i = 0; i < got.size() && values == Values::ordinary; ++i) {
    if (!is_close(got[i], results[i], types[i])) return false;
  }
  return got == operation_case.results(backend, values);
}

Reference::Reference() {
  const auto backend = cpu::make_backend();
  const std::string usual_target = cpu::current_simd_target();
  cpu::force_simd_target(cpu::simd_targets().back());
  for (const OperationCase& operation_case : operation_cases()) {
    for (const Values values : {Values::ordinary, Values::hostile}) {
      Workbench bench(*backend, values);
      operation_case.run(bench);
      rows_.push_back({operation_case, values, bench.results(), bench.result_types()});
    }
  }
  cpu::force_simd_target(usual_target);
}

std::vector<OperationResult> Reference::compare(const Backend& backend) const {
  std::vector<OperationResult> results;
  for (const Row& row : rows_) {
    const OperationCase& operation_case = row.operation_case;
    if (results.empty() || results.back().operation != operation_case.operation) {
      results.push_back({operation_case.operation});
    }
    OperationResult& result = results.back();
    ++result.cases;
    const std::string name =
        operation_case.detail + (row.values == Values::hostile ? " hostile" : "");
    try {
      if (!row.is_met_by(backend)) result.failures.push_back(name);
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
  // In bf16 the fast path is sure to use the tensor cores.
  const DType type = backend.exact() ? DType::f32 : DType::bf16;
  const op::MatMul product{bench.input(type, size * size),
                           bench.input(DType::f32, size * size),
                           {},
                           bench.output(type, size * size),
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
