#include "ringfault/kernels/selftest/soak.hpp"

#include <algorithm>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "ringfault/kernels/selftest/test_device.hpp"
#include "ringfault/kernels/selftest/tolerance.hpp"

namespace ringfault::selftest {
namespace {

// The rows of the first factor repeat with one period, and the columns of the second factor with
// another. So the CPU knows every element of a large product from a product of 251 x 257. The
// periods are primes, so that no two tiles of the large product are alike.
constexpr std::int64_t kRowPeriod = 251, kColumnPeriod = 257;

// The fast path adds in another order, so it may round an element to the next bf16 number.
constexpr Tolerance kProductTolerance{.of_element = 1.0 / 64, .of_tensor = 0.002};

// A GPU idles during each download, so the queue grows until it holds this much work.
constexpr Duration kQueueTime{0.1};
constexpr std::int64_t kMostQueued = 256;

struct Extent {
  std::int64_t rows, columns;
};

// A square matrix that repeats `block` downwards and to the right.
std::string tiled(std::string_view block, Extent extent, std::int64_t size) {
  const std::int64_t element_bytes = std::ssize(block) / (extent.rows * extent.columns);
  std::string matrix;
  matrix.reserve(size * size * element_bytes);
  for (std::int64_t row = 0; row < size; ++row) {
    for (std::int64_t column = 0; column < size; column += extent.columns) {
      matrix += block.substr(row % extent.rows * extent.columns * element_bytes,
                             std::min(extent.columns, size - column) * element_bytes);
    }
  }
  return matrix;
}

struct KnownProduct {
  std::string a, b, out;
};

KnownProduct known_product(DType type, std::int64_t size) {
  const auto host = cpu::make_backend();
  TestDevice test(*host, Values::ordinary);
  const Tensor a = test.input(type, kRowPeriod * size);
  const Tensor b = test.input(DType::f32, size * kColumnPeriod);
  const Tensor out = test.output(type, kRowPeriod * kColumnPeriod);
  test.device().run(op::MatMul{a, b, {}, out, kRowPeriod, kColumnPeriod, size});
  const std::vector<std::string> blocks = test.results();
  return {tiled(blocks[0], {kRowPeriod, size}, size), tiled(blocks[1], {size, kColumnPeriod}, size),
          tiled(blocks[2], {kRowPeriod, kColumnPeriod}, size)};
}

// Computes the product once for each fingerprint that it returns, with one download in all.
std::vector<std::uint64_t> repeat_product(Device& device, const op::MatMul& product, Tensor slots) {
  std::vector<std::uint64_t> fingerprints(slots.count / 8);
  // Slots and outputs are cleared. Otherwise a lost write would leave an earlier right answer.
  device.upload(slots, std::as_bytes(std::span(fingerprints)));
  for (std::int64_t offset = 0; offset < slots.count; offset += 8) {
    device.run(op::Zero{product.out});
    device.run(product);
    device.run(op::Fingerprint{product.out, slots.slice(offset, 8)});
  }
  device.download(slots, std::as_writable_bytes(std::span(fingerprints)));
  return fingerprints;
}

}  // namespace

Soak soak(const Backend& backend, std::int64_t size, Duration duration) {
  // In bf16 the fast path is sure to use the tensor cores.
  const DType type = backend.exact() ? DType::f32 : DType::bf16;
  const KnownProduct known = known_product(type, size);
  const auto device = backend.open({});
  const Buffer a(*device, type, size * size), b(*device, DType::f32, size * size);
  const Buffer out(*device, type, size * size), slots(*device, DType::byte, 8 * kMostQueued);
  const op::MatMul product{a.tensor(), b.tensor(), {}, out.tensor(), size, size, size};
  std::string first(known.out.size(), '\xFF');
  device->upload(product.a, std::as_bytes(std::span(known.a)));
  device->upload(product.b, std::as_bytes(std::span(known.b)));
  device->upload(product.out, std::as_bytes(std::span(first)));
  device->run(product);
  device->download(product.out, std::as_writable_bytes(std::span(first)));
  Soak outcome{
      count_wrong(first, known.out, type, backend.exact() ? Tolerance{} : kProductTolerance)};
  const std::uint64_t expected = fingerprint::of(std::as_bytes(std::span(first)));

  const Stopwatch watch;
  std::int64_t queued = 2;
  do {
    const Stopwatch round;
    const auto fingerprints = repeat_product(*device, product, slots.tensor().slice(0, 8 * queued));
    outcome.repeats += queued;
    outcome.mismatches += queued - std::ranges::count(fingerprints, expected);
    if (round.elapsed() < kQueueTime) queued = std::min(2 * queued, kMostQueued);
  } while (watch.elapsed() < duration);
  return outcome;
}

}  // namespace ringfault::selftest
