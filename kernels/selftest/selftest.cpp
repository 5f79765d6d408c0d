#include "ringfault/kernels/selftest/selftest.hpp"

#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "ringfault/kernels/cpu/simd_targets.hpp"
#include "ringfault/kernels/selftest/tolerance.hpp"

namespace ringfault::selftest {
namespace {

// Wide enough for an operation that rounds to bf16 several times, such as attention.
constexpr Tolerance kOperationTolerance{.of_element = 0.02, .of_tensor = 0.05};

}  // namespace

OperationResult merged(const std::string& name, const std::vector<OperationResult>& results) {
  OperationResult all{name};
  for (const auto& [operation, cases, failures] : results) {
    all.cases += cases;
    for (const std::string& failure : failures) all.failures.push_back(operation + " " += failure);
  }
  return all;
}

bool Reference::Row::is_met_by(const Backend& backend, Alignment alignment) const {
  const std::vector<std::string> got = operation_case.results(backend, values, alignment);
  if (got == results || backend.exact()) return got == results;
  for (std::size_t i = 0; i < got.size() && values == Values::ordinary; ++i) {
    if (count_wrong(got[i], results[i], types[i], kOperationTolerance) > 0) return false;
  }
  return got == operation_case.results(backend, values, alignment);
}

Reference::Reference() {
  const auto backend = cpu::make_backend();
  const std::string usual_target = cpu::current_simd_target();
  cpu::force_simd_target(cpu::simd_targets().back());
  for (const OperationCase& operation_case : operation_cases()) {
    for (const Values values : {Values::ordinary, Values::hostile}) {
      TestDevice test(*backend, values);
      operation_case.run(test);
      rows_.push_back({operation_case, values, test.results(), test.result_types()});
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
    for (const Alignment alignment : {Alignment::aligned, Alignment::unaligned}) {
      ++result.cases;
      const std::string name = operation_case.detail +
                               (alignment == Alignment::aligned ? " aligned" : " unaligned") +
                               (row.values == Values::hostile ? " hostile" : "");
      try {
        if (!row.is_met_by(backend, alignment)) result.failures.push_back(name);
      } catch (const RunError& error) {
        result.failures.push_back(name + ": " + error.what());
      }
    }
  }
  return results;
}

}  // namespace ringfault::selftest
