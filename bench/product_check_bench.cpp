// Zeroes one element of a bf16 product at a time, and prints how often the check `matmul` confirms
// it: from outside the kernel, and with the kernel's accumulators.

#include <fmt/core.h>

#include <vector>

#include "ringfault/core/random.hpp"
#include "ringfault/core/statistics.hpp"
#include "ringfault/detect/measure/product_checker.hpp"
#include "ringfault/inject/elements.hpp"
#include "ringfault/inject/product_output.hpp"

namespace ringfault {
namespace {

constexpr std::int64_t kTokens = 128, kTrials = 1000;
constexpr std::uint64_t kSeed = 1001;

Tensor normal_tensor(DeviceMemory& memory, DType type, std::int64_t count, Step which) {
  const RandomStream random(kSeed, Purpose::sampling);
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = random.normal({which, 0, i});
  const Tensor tensor = memory.allocate(type, count);
  memory.device().run(op::Zero{tensor});
  write_elements(memory.device(), tensor, {0, count}, values,
                 [](const ElementChange& /*change*/) {});
  return tensor;
}

// A column's sums depend on no other column, so 256 of a square weight's columns stand for all.
void report_width(std::int64_t width, bool inside_kernel) {
  const std::int64_t columns = std::min<std::int64_t>(width, 256);
  DeviceMemory memory(open_backend(BackendKind::cpu)->open({}));
  Device& device = memory.device();
  const op::MatMul product{.a = normal_tensor(memory, DType::bf16, kTokens * width, 0),
                           .b = normal_tensor(memory, DType::f32, width * columns, 1),
                           .out = memory.allocate(DType::bf16, kTokens * columns),
                           .rows = kTokens,
                           .columns = columns,
                           .depth = width};
  ProductChecker::Sizes sizes;
  sizes.add(kTokens, columns, width);
  ProductChecker checker(memory, sizes, true, 1);
  const RandomStream places(kSeed, Purpose::fault_target);
  double seen = 0;
  for (std::int64_t trial = 0; trial < kTrials; ++trial) {
    const Tensor element = product.out.slice(places.below(product.out.count, {.index = trial}), 1);
    checker.clear();
    checker.check({}, product, inside_kernel, [&](const Operation& operation) {
      device.run(operation);
      change_output(device, std::get_if<op::MatMul>(&operation),
                    [&] { device.run(op::Zero{element}); });
    });
    seen += checker.worst().score > 1 ? 1 : 0;
  }
  const Interval interval = wilson_interval(seen, kTrials);
  fmt::print("width {:>5}, {} the kernel: {:.1f}% of {} zeroed elements ({:.1f} to {:.1f})\n",
             width, inside_kernel ? " inside" : "outside", 100 * seen / kTrials, kTrials,
             100 * interval.low, 100 * interval.high);
}

}  // namespace
}  // namespace ringfault

int main() try {
  for (const bool inside_kernel : {false, true}) {
    for (const std::int64_t width : {64, 1024, 4096}) ringfault::report_width(width, inside_kernel);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "product_check_bench: %s\n", error.what());
  return 1;
}
