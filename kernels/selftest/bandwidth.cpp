#include "ringfault/kernels/selftest/bandwidth.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/statistics.hpp"
#include "ringfault/core/summary.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault::selftest {
namespace {

constexpr std::int64_t kFloatsInMebibyte = 1 << 18;
constexpr int kRounds = 5, kPassesPerRound = 4;

// Fills the tensor a mebibyte at a time, and returns its summary. The elements are small integers,
// so the sum of their squares is exact in any order.
Summary fill_with_integers(Device& device, Tensor tensor) {
  constexpr int kLargest = 251;
  std::vector<float> piece(kFloatsInMebibyte);
  double squares = 0;
  for (std::size_t i = 0; i < piece.size(); ++i) {
    piece[i] = static_cast<float>(1 + i % kLargest);
    squares += piece[i] * piece[i];
  }
  Summary summary{.fingerprint = fingerprint::length_term(tensor.bytes()),
                  .largest_magnitude = kLargest};
  for (std::int64_t first = 0; first < tensor.count; first += kFloatsInMebibyte) {
    device.upload(tensor.slice(first, kFloatsInMebibyte), std::as_bytes(std::span(piece)));
    summary.fingerprint += fingerprint::of_words(std::as_bytes(std::span(piece)), first / 2);
    summary.sum_of_squares += squares;
  }
  return summary;
}

template <class Pass, class Result>
double rate_of(const char* name, Device& device, Tensor input, const Result& expected) {
  using Bytes = std::array<std::byte, sizeof(Result)>;
  const Buffer out(device, DType::byte, kPassesPerRound * sizeof(Result));
  StreamMedian rates;
  for (int round = 0; round < kRounds; ++round) {
    std::array<Bytes, kPassesPerRound> results{};
    device.upload(out.tensor(), std::as_bytes(std::span(results)));
    const Stopwatch watch;
    for (int pass = 0; pass < kPassesPerRound; ++pass) {
      device.run(Pass{input, out.tensor().slice(pass * sizeof(Result), sizeof(Result))});
    }
    // The download waits for the device.
    device.download(out.tensor(), std::as_writable_bytes(std::span(results)));
    rates.add(static_cast<double>(input.bytes()) * kPassesPerRound / watch.elapsed().count());
    if (std::ranges::count(results, std::bit_cast<Bytes>(expected)) < kPassesPerRound) {
      throw RunError(std::string("the ") + name + " of a large tensor is not the CPU's");
    }
  }
  return rates.value().value_or(0);
}

}  // namespace

Bandwidth measure_bandwidth(const Backend& backend, std::int64_t mebibytes) {
  const auto device = backend.open({});
  const Buffer input(*device, DType::f32, mebibytes * kFloatsInMebibyte);
  const Summary expected = fill_with_integers(*device, input.tensor());
  return {rate_of<op::Fingerprint>("fingerprint", *device, input.tensor(), expected.fingerprint),
          rate_of<op::Summarize>("summary", *device, input.tensor(), expected)};
}

}  // namespace ringfault::selftest
