// Streams synthetic gradients through the sketches of `reduce` and of `replay` with a tolerance.
// It prints the smallest wrong element that each check sees, and its highest score without a fault.
//
// `replay` gets whole gradients. `reduce` scores each segment by itself, so it gets only a sample
// of the segments, at their true length and position: all 7e9 elements of 1,024 ranks would take
// hours.

#include <fmt/core.h>

#include <array>

#include "ringfault/core/summary.hpp"
#include "ringfault/core/units.hpp"
#include "support/synthetic_gradients.hpp"

namespace ringfault::test {
namespace {

constexpr std::array<std::int64_t, 3> kSizes{1'000'000, 100'000'000, 7'000'000'000};
// For each figure of `reduce`, over all ranks and segments.
constexpr std::int64_t kElementsAdded = 1 << 29;
constexpr std::int64_t kStruckSegments = 4;

Sensitivity sample_reduce(SyntheticGradients& synthetic, std::int64_t segments, int ranks,
                          Gradients gradients, Additions additions) {
  Sensitivity found;
  for (std::int64_t i = 0; i < segments; ++i) {
    const std::int64_t segment = (2 * i + 1) * synthetic.shape().segments / (2 * segments);
    found.include(synthetic.reduce(segment, ranks, gradients, additions, i < kStruckSegments));
  }
  return found;
}

void report_reduce(SyntheticGradients& synthetic, std::int64_t elements, int ranks) {
  const SketchShape& shape = synthetic.shape();
  const std::int64_t segments =
      std::clamp<std::int64_t>(kElementsAdded / ranks / shape.segment_length(), 1, shape.segments);
  fmt::print("{:>8.0e} {:>5} {:>4} of {:<4}", static_cast<double>(elements), ranks, segments,
             shape.segments);
  for (const auto& [gradients, additions] : {std::pair{Gradients::independent, Additions::fp32},
                                             {Gradients::identical, Additions::fp32},
                                             {Gradients::independent, Additions::bf16}}) {
    const Sensitivity found = sample_reduce(synthetic, segments, ranks, gradients, additions);
    fmt::print(" {:>12.2g} {:>7.2g}", found.smallest_seen, found.clean_score);
  }
  fmt::print("\n");
}

// A clean score does not depend on the length of a segment, so short segments give more samples.
void report_biased_rounding(int ranks) {
  SyntheticGradients synthetic(64 * 1024);
  fmt::print("{:>5}", ranks);
  for (const Additions additions :
       {Additions::fp32, Additions::fp32_toward_zero, Additions::bf16}) {
    double highest = 0;
    for (const Gradients gradients :
         {Gradients::independent, Gradients::identical, Gradients::constant, Gradients::opposed}) {
      for (std::int64_t segment = 0; segment < kElementsAdded / 4096 / ranks; ++segment) {
        highest = std::max(
            highest, synthetic.reduce(segment, ranks, gradients, additions, false).clean_score);
      }
    }
    fmt::print(" {:>12.2g}", highest);
  }
  fmt::print("\n");
}

void report_speed() {
  constexpr std::int64_t kElements = 1 << 26;
  DeviceMemory memory(open_backend(BackendKind::cpu)->open({}));
  Device& device = memory.device();
  const Tensor values = memory.allocate(DType::f32, kElements);
  const Tensor summary = memory.allocate(DType::byte, sizeof(Summary));
  device.run(op::Zero{values});
  Sketcher sketcher(memory, SketchShape(kElements));
  const auto best_rate = [&](FunctionRef<void()> pass) {
    double best = 0;
    for (int repeat = 0; repeat < 7; ++repeat) {
      const Stopwatch watch;
      pass();
      best = std::max(best, static_cast<double>(values.bytes()) / watch.elapsed().count() / 1e9);
    }
    return best;
  };
  fmt::print(
      "\nOne core sketches {:.1f} GB/s, and takes the summary for clipping at {:.1f} GB/s.\n",
      best_rate([&] { sketcher(device, values); }), best_rate([&] {
        device.run(op::Summarize{values, summary});
      }));
}

void report_all() {
  fmt::print(
      "reduce: the smallest wrong element seen, in root mean squares, and the highest clean score\n"
      "elements ranks     segments    fp32, independent      fp32, identical    bf16, "
      "independent\n");
  for (const std::int64_t elements : kSizes) {
    SyntheticGradients synthetic(elements);
    for (const int ranks : {8, 128, 1024}) report_reduce(synthetic, elements, ranks);
  }
  fmt::print(
      "\nreduce: the highest clean score of independent, identical, constant and opposed "
      "gradients\n"
      "ranks         fp32  toward zero         bf16\n");
  for (const int ranks : {8, 128, 1024}) report_biased_rounding(ranks);
  fmt::print(
      "\nreplay, which compares two ranks however many there are; clean scores are in tolerances\n"
      "elements   noise tolerance  smallest   clean\n");
  for (const std::int64_t elements : kSizes) {
    SyntheticGradients synthetic(elements);
    for (const auto& [noise, tolerance] : {std::pair{3e-7, 1e-5}, {3e-6, 1e-4}}) {
      const Sensitivity found = synthetic.replay(noise, tolerance, kStruckSegments);
      fmt::print("{:>8.0e} {:>7.0e} {:>9.0e} {:>9.2g} {:>7.2g}\n", static_cast<double>(elements),
                 noise, tolerance, found.smallest_seen, found.clean_score);
    }
  }
  report_speed();
}

}  // namespace
}  // namespace ringfault::test

int main() try { ringfault::test::report_all(); } catch (const std::exception& error) {
  std::fprintf(stderr, "sketch_bench: %s\n", error.what());
  return 1;
}
