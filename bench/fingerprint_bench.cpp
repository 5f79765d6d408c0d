#include <benchmark/benchmark.h>

#include <array>
#include <cstring>

#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "ringfault/kernels/cpu/kernels.hpp"

namespace ringfault {
namespace {

// Far larger than any cache.
constexpr std::int64_t kBytes = 512 << 20;

// All contestants read the same memory.
struct Subject {
  Subject() { std::memset(cpu::pointer<void>(input.tensor()), 0x3C, kBytes); }

  std::unique_ptr<Device> device = cpu::make_backend()->open({});
  Buffer input{*device, DType::f32, kBytes / 4};
  Buffer out{*device, DType::byte, 64};
};

void measure(benchmark::State& state, void (*pass)(Subject&)) {
  static Subject subject;
  for ([[maybe_unused]] auto iteration : state) pass(subject);
  state.SetBytesProcessed(state.iterations() * kBytes);
}

void plain_read(benchmark::State& state) {
  measure(state, [](Subject& subject) {
    const auto* words = cpu::pointer<std::uint64_t>(subject.input.tensor());
    std::array<std::uint64_t, 32> sums{};
    for (std::size_t first = 0; first < kBytes / 8; first += sums.size()) {
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += words[first + i];
    }
    benchmark::DoNotOptimize(sums);
  });
}

template <class Scan>
void scan(benchmark::State& state) {
  measure(state, [](Subject& subject) {
    subject.device->run(Scan{subject.input.tensor(), subject.out.tensor()});
  });
}

BENCHMARK(plain_read);
BENCHMARK(scan<op::Fingerprint>)->Name("fingerprint");
BENCHMARK(scan<op::Summarize>)->Name("summarize");

}  // namespace
}  // namespace ringfault

BENCHMARK_MAIN();
