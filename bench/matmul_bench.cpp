// Times the exact product of two square fp32 matrices, for bench/gpu.py, and prints JSON.

#include <fmt/core.h>

#include <cmath>
#include <random>
#include <vector>

#include "ringfault/core/scenario/document.hpp"
#include "ringfault/core/statistics.hpp"
#include "ringfault/core/units.hpp"
#include "ringfault/kernels/backend.hpp"

namespace ringfault {
namespace {

constexpr int kRounds = 5;
constexpr int kProductsPerRound = 4;

std::vector<float> random_matrix(std::int64_t size, unsigned seed) {
  std::minstd_rand generator(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(size * size);
  for (float& value : values) value = uniform(generator);
  return values;
}

// The elements of the diagonal that are not the chain of fused multiply-adds that defines them.
int wrong_on_diagonal(const std::vector<float>& a, const std::vector<float>& b,
                      const std::vector<float>& out, std::int64_t size) {
  int wrong = 0;
  for (std::int64_t i = 0; i < size; ++i) {
    float sum = 0;
    for (std::int64_t k = 0; k < size; ++k) sum = std::fma(a[i * size + k], b[k * size + i], sum);
    wrong += out[i * size + i] == sum ? 0 : 1;
  }
  return wrong;
}

void measure(const std::string& kind, std::int64_t size) {
  Document choice = Document::parse("");
  choice.set("device=" + kind);
  const auto backend = open_backend(read_backend_kind(choice.root()));
  const auto device = backend->open({});
  const std::vector<float> a = random_matrix(size, 1), b = random_matrix(size, 2);
  const Buffer left(*device, DType::f32, size * size), right(*device, DType::f32, size * size),
      out(*device, DType::f32, size * size);
  device->upload(left.tensor(), std::as_bytes(std::span(a)));
  device->upload(right.tensor(), std::as_bytes(std::span(b)));
  const op::MatMul product{left.tensor(), right.tensor(), {}, out.tensor(), size, size, size};

  StreamMedian seconds;
  for (int round = 0; round < kRounds; ++round) {
    const Stopwatch watch;
    for (int repeat = 0; repeat < kProductsPerRound; ++repeat) device->run(product);
    // The download waits for the device.
    device->read<float>(out.tensor().slice(0, 1));
    seconds.add(watch.elapsed().count() / kProductsPerRound);
  }
  std::vector<float> result(size * size);
  device->download(out.tensor(), std::as_writable_bytes(std::span(result)));
  fmt::print("{{\"seconds\": {}, \"wrong_elements\": {}}}\n", seconds.value().value_or(0),
             wrong_on_diagonal(a, b, result, size));
}

}  // namespace
}  // namespace ringfault

int main(int count, char** words) try {
  if (count != 3 || std::stoi(words[2]) < 1) throw std::invalid_argument("wrong arguments");
  ringfault::measure(words[1], std::stoi(words[2]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "matmul_bench DEVICE SIZE: %s\n", error.what());
  return 1;
}
