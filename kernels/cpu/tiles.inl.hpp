// The inner loops of every matrix product: one FMA chain over k for each output, kept in registers.
#if defined(RINGFAULT_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RINGFAULT_TILES_INL
#undef RINGFAULT_TILES_INL
#else
#define RINGFAULT_TILES_INL
#endif

#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {

// AVX-512 and NEON have 32 registers, the others 16.
inline constexpr int kTileVectors = kLanes == 16 || (HWY_ARCH_ARM && kLanes == 4) ? 4 : 2;
inline constexpr std::int64_t kTileColumns = std::int64_t{kTileVectors} * kLanes;

// c[rows, columns] = a[rows, depth] b[depth, columns] + bias. Rows of b and of the bias are
// readable up to a whole number of vectors.
struct Product {
  const float* a;
  std::int64_t a_row_step, a_depth_step;
  const float* b;
  std::int64_t b_stride;
  float* c;
  std::int64_t c_stride;
  std::int64_t rows, columns, depth;
  // Whether c holds the chains so far, which go on.
  bool resume = false;
  const float* bias = nullptr;
};

// With Ragged, the tile is one vector of which only `p.columns - column` lanes exist in c.
template <int Rows, int Vectors, bool Ragged>
HWY_INLINE void multiply_tile(const Product& p, std::int64_t row, std::int64_t column) {
  const auto place = [&](std::int64_t r, std::int64_t v) RINGFAULT_SIMD {
    const std::int64_t offset = (row + r) * p.c_stride + column + v * kLanes;
    if constexpr (Ragged) {
      return Part{offset, p.columns - column};
    } else {
      return Whole{offset};
    }
  };
  Real sums[Rows][Vectors];
  for (int r = 0; r < Rows; ++r) {
    for (int v = 0; v < Vectors; ++v) sums[r][v] = p.resume ? place(r, v).load(p.c) : splat(0);
  }
  const float* a = p.a + row * p.a_row_step;
  const float* b = p.b + column;
  for (std::int64_t k = 0; k < p.depth; ++k) {
    Real b_row[Vectors];
    for (int v = 0; v < Vectors; ++v) b_row[v] = Whole{k * p.b_stride + v * kLanes}.load(b);
    for (int r = 0; r < Rows; ++r) {
      const Real factor = splat(a[r * p.a_row_step + k * p.a_depth_step]);
      for (int v = 0; v < Vectors; ++v) sums[r][v] = mul_add(factor, b_row[v], sums[r][v]);
    }
  }
  for (int v = 0; v < Vectors && p.bias != nullptr; ++v) {
    const Real bias = Whole{column + v * kLanes}.load(p.bias);
    for (int r = 0; r < Rows; ++r) sums[r][v] = sums[r][v] + bias;
  }
  for (int r = 0; r < Rows; ++r) {
    for (int v = 0; v < Vectors; ++v) place(r, v).store(sums[r][v], p.c);
  }
}

// The Product is a copy, so that the compiler sees that stores to c cannot change it.
template <int Vectors, bool Ragged = false>
HWY_NOINLINE void multiply_strip(const Product p, std::int64_t column) {
  // Targets without FMA spend their time in std::fma, and gain nothing from tall tiles.
  constexpr int kFullRows = Vectors == kTileVectors ? 6 : 8;
  constexpr int kRows = HWY_NATIVE_FMA && !Ragged ? kFullRows : 1;
  std::int64_t row = 0;
  for (; row + kRows <= p.rows; row += kRows) multiply_tile<kRows, Vectors, Ragged>(p, row, column);
  if constexpr (kRows > 1) {
    for (; row + 4 <= p.rows; row += 4) multiply_tile<4, Vectors, Ragged>(p, row, column);
    for (; row + 2 <= p.rows; row += 2) multiply_tile<2, Vectors, Ragged>(p, row, column);
    for (; row < p.rows; ++row) multiply_tile<1, Vectors, Ragged>(p, row, column);
  }
}

HWY_INLINE void multiply(const Product& p) {
  std::int64_t column = 0;
  for (; column + kTileColumns <= p.columns; column += kTileColumns) {
    multiply_strip<kTileVectors>(p, column);
  }
  for (; column + 2L * kLanes <= p.columns; column += 2L * kLanes) multiply_strip<2>(p, column);
  for (; column + kLanes <= p.columns; column += kLanes) multiply_strip<1>(p, column);
  if (kLanes > 1 && column < p.columns) multiply_strip<1, true>(p, column);
}

template <class Element>
struct Rows {
  Element* data;
  std::int64_t stride;
};

// Copies into floats, and fills each row up with zeros to a whole number of vectors.
template <class Stored>
HWY_INLINE void pack(Rows<const Stored> source, Rows<float> target, std::int64_t rows,
                     std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for_vectors(columns, [&](auto at) RINGFAULT_SIMD {
      hn::StoreU(at.load(source.data + row * source.stride), Reals(),
                 target.data + row * target.stride + at.offset);
    });
  }
}

template <class Stored>
HWY_INLINE void transpose_four_by_four(Rows<const Stored> source, Rows<float> target) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (std::is_same_v<Stored, float>) {
    const hn::FixedTag<float, 4> four;
    const auto load = [&](int i) RINGFAULT_SIMD {
      return hn::LoadU(four, source.data + i * source.stride);
    };
    const auto low02 = hn::InterleaveLower(four, load(0), load(2));
    const auto low13 = hn::InterleaveLower(four, load(1), load(3));
    const auto high02 = hn::InterleaveUpper(four, load(0), load(2));
    const auto high13 = hn::InterleaveUpper(four, load(1), load(3));
    hn::StoreU(hn::InterleaveLower(four, low02, low13), four, target.data);
    hn::StoreU(hn::InterleaveUpper(four, low02, low13), four, target.data + target.stride);
    hn::StoreU(hn::InterleaveLower(four, high02, high13), four, target.data + 2 * target.stride);
    hn::StoreU(hn::InterleaveUpper(four, high02, high13), four, target.data + 3 * target.stride);
    return;
  }
#endif
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j) {
      target.data[i * target.stride + j] = widen(source.data[j * source.stride + i]);
    }
  }
}

// As pack, from a source that is stored as [columns, rows].
template <class Stored>
HWY_INLINE void pack_transposed(Rows<const Stored> source, Rows<float> target, std::int64_t rows,
                                std::int64_t columns) {
  const std::int64_t even_rows = rows / 4 * 4;
  const std::int64_t even_columns = columns / 4 * 4;
  for (std::int64_t column = 0; column < even_columns; column += 4) {
    for (std::int64_t row = 0; row < even_rows; row += 4) {
      transpose_four_by_four<Stored>({source.data + column * source.stride + row, source.stride},
                                     {target.data + row * target.stride + column, target.stride});
    }
  }
  const std::int64_t padded = round_up(columns, kLanes);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = row < even_rows ? even_columns : 0; column < padded; ++column) {
      target.data[row * target.stride + column] =
          column < columns ? widen(source.data[column * source.stride + row]) : 0;
    }
  }
}

template <class Stored>
HWY_INLINE void unpack(Rows<const float> source, Rows<Stored> target, std::int64_t rows,
                       std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for_vectors(columns, [&](auto at) RINGFAULT_SIMD {
      at.store(at.load(source.data + row * source.stride), target.data + row * target.stride);
    });
  }
}

}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
