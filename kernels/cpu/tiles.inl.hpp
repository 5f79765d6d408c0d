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

#if HWY_TARGET != HWY_SCALAR
// A vector of 16 bytes from every fourth row.
template <class Tag, class Stored>
HWY_INLINE hn::Vec<Tag> load_every_fourth(Tag tag, const Stored* first, std::int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    const hn::Repartition<std::uint8_t, Tag> bytes;
    return hn::BitCast(tag, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(first)));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_every_fourth(half, first + hn::MaxLanes(half) * stride, stride),
                       load_every_fourth(half, first, stride));
  }
}
#endif

// Turns 16 bytes from each of kLanes rows into whole vectors: 4 for fp32, and 8 for bf16.
template <class Stored>
HWY_INLINE void transpose_into_vectors(Rows<const Stored> source, Rows<float> target) {
#if HWY_TARGET != HWY_SCALAR
  const Words words;
  const auto load = [&](int i) RINGFAULT_SIMD {
    return load_every_fourth(words, source.data + i * source.stride, source.stride);
  };
  const auto store = [&](std::int64_t i, hn::Vec<Words> bits) RINGFAULT_SIMD {
    const auto to_row = [&](std::int64_t row, hn::Vec<Words> value) RINGFAULT_SIMD {
      hn::StoreU(hn::BitCast(Reals(), value), Reals(), target.data + row * target.stride);
    };
    if constexpr (std::is_same_v<Stored, float>) {
      to_row(i, bits);
    } else {
      to_row(2 * i, hn::ShiftLeft<16>(bits));
      to_row(2 * i + 1, hn::And(bits, hn::Set(words, 0xFFFF0000)));
    }
  };
  const auto row0 = load(0), row1 = load(1), row2 = load(2), row3 = load(3);
  const auto low02 = hn::InterleaveLower(words, row0, row2);
  const auto low13 = hn::InterleaveLower(words, row1, row3);
  const auto high02 = hn::InterleaveUpper(words, row0, row2);
  const auto high13 = hn::InterleaveUpper(words, row1, row3);
  store(0, hn::InterleaveLower(words, low02, low13));
  store(1, hn::InterleaveUpper(words, low02, low13));
  store(2, hn::InterleaveLower(words, high02, high13));
  store(3, hn::InterleaveUpper(words, high02, high13));
#else
  for (std::size_t i = 0; i < 16 / sizeof(Stored); ++i)
    target.data[i * target.stride] = widen(source.data[i]);
#endif
}

// As pack, from a source that is stored as [columns, rows].
template <class Stored>
HWY_INLINE void pack_transposed(Rows<const Stored> source, Rows<float> target, std::int64_t rows,
                                std::int64_t columns) {
  constexpr std::int64_t kStep = 16 / sizeof(Stored);
  const std::int64_t even_rows = rows / kStep * kStep;
  const std::int64_t even_columns = columns / kLanes * kLanes;
  for (std::int64_t column = 0; column < even_columns; column += kLanes) {
    for (std::int64_t row = 0; row < even_rows; row += kStep) {
      const Stored* first = source.data + column * source.stride + row;
      transpose_into_vectors<Stored>({first, source.stride},
                                     {target.data + row * target.stride + column, target.stride});
    }
  }
  const std::int64_t padded = round_up(columns, kLanes);
  for (std::int64_t row = even_columns == padded ? even_rows : 0; row < rows; ++row) {
    for (std::int64_t column = row < even_rows ? even_columns : 0; column < padded; ++column) {
      target.data[row * target.stride + column] =
          column < columns ? widen(source.data[column * source.stride + row]) : 0;
    }
  }
}

// The panel's rows are whole vectors.
HWY_INLINE void round_to_bf16(Rows<float> panel, std::int64_t rows) {
  for (Whole at{0}; at.offset < rows * panel.stride; at.offset += kLanes) {
    at.store(as_stored<Bf16>(at.load(panel.data)), panel.data);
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
