#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/checksum.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/checksum_rule.hpp"
#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

// Plain loops over separate arrays, which the compiler vectorizes for each target.
template <int Size>
struct ChecksumLanes {
  template <class Stored, class Weight>
  HWY_INLINE void add(const Stored* elements, std::int64_t count, const Weight& weight) {
    for (std::int64_t i = 0; i < count; ++i) {
      const double element = widen(elements[i]);
      values[i] += element * weight(i, 0);
      magnitudes[i] += std::fabs(element) * weight(i, 1);
    }
  }

  double values[Size] = {}, magnitudes[Size] = {};
};

template <class Stored, class Weight>
void checksum_rows(const op::Checksum& args, const float* addend, const Weight& weight) {
  constexpr int kLanes = op::kRowPartials;
  for (std::int64_t row = 0; row < args.rows; ++row) {
    const std::int64_t start = std::min(row * args.columns, args.matrix.count);
    const std::int64_t count = std::min(args.columns, args.matrix.count - start);
    const Stored* elements = pointer<Stored>(args.matrix) + start;
    ChecksumLanes<kLanes> lanes;
    std::int64_t first = 0;
    const auto weight_here = [&](std::int64_t i, int plane)
                                 RINGFAULT_SIMD { return weight(first + i, plane); };
    for (; first + kLanes <= count; first += kLanes) {
      // The processor's own prefetch stops at the end of a page.
      for (const int line : {0, 64})
        __builtin_prefetch(reinterpret_cast<const char*>(elements + first) + 4096 + line);
      lanes.add(elements + first, kLanes, weight_here);
    }
    lanes.add(elements + first, count - first, weight_here);
    for (int half = kLanes / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) {
        lanes.values[i] += lanes.values[i + half];
        lanes.magnitudes[i] += lanes.magnitudes[i + half];
      }
    }
    ChecksumPair{lanes.values[0], lanes.magnitudes[0]}.store(pointer<float>(args.out) + row,
                                                             args.rows, addend);
  }
}

template <class Stored, class Weight>
void checksum_columns(const op::Checksum& args, const float* addend, const Weight& weight) {
  constexpr std::int64_t kAtOnce = 512;
  for (std::int64_t first = 0; first < args.rows; first += kAtOnce) {
    const std::int64_t count = std::min(kAtOnce, args.rows - first);
    ChecksumLanes<kAtOnce> lanes;
    for (std::int64_t k = 0; k < args.columns; ++k) {
      const std::array here{weight(k, 0), weight(k, 1)};
      lanes.add(pointer<Stored>(args.matrix) + k * args.rows + first, count,
                [&](std::int64_t /*i*/, int plane) RINGFAULT_SIMD { return here[plane]; });
    }
    for (std::int64_t i = 0; i < count; ++i) {
      ChecksumPair{lanes.values[i], lanes.magnitudes[i]}.store(pointer<float>(args.out) + first + i,
                                                               args.rows, addend);
    }
  }
}

template <class Stored, class Weight>
void checksum_with(const op::Checksum& args, const Weight& weight) {
  const float* addend = args.addend.empty() ? nullptr : pointer<float>(args.addend);
  if (args.transposed) return checksum_columns<Stored>(args, addend, weight);
  checksum_rows<Stored>(args, addend, weight);
}

template <class Stored>
void checksum_as(const op::Checksum& args) {
  if (args.weights.empty()) {
    return checksum_with<Stored>(
        args, [](std::int64_t /*k*/, int /*plane*/) RINGFAULT_SIMD { return 1.0; });
  }
  const float* weights = pointer<float>(args.weights);
  checksum_with<Stored>(args, [&](std::int64_t k, int plane) RINGFAULT_SIMD {
    return double{weights[plane * args.columns + k]};
  });
}

void checksum(const op::Checksum& args) {
  with_type_of(args.matrix, [&]<class Stored>(Stored) { checksum_as<Stored>(args); });
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(checksum);
void run(const op::Checksum& args) {
  HWY_DYNAMIC_DISPATCH(checksum)(args);
}

void run(const op::Residual& args) {
  const std::int64_t rows = args.measured.count / 2;
  float largest = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    largest = std::max(largest, residual_of(pointer<float>(args.measured) + row,
                                            pointer<float>(args.expected) + row, rows,
                                            args.by_measured, args.by_expected));
  }
  *pointer<float>(args.out) = largest;
}

}  // namespace ringfault::cpu
#endif
