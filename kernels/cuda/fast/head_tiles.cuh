#pragma once

#include "ringfault/kernels/cuda/fast/fragments.cuh"
#include "ringfault/kernels/cuda/packed.cuh"
#include "ringfault/kernels/cuda/packs.cuh"

// How fused attention moves a head's matrices. A warp keeps 16 rows of some matrices in its
// registers, while its block passes two other matrices through shared memory, a tile at a time.
namespace ringfault::cuda::fast {

inline constexpr int kRowsOfBlock = kThreads / kWarp * kFragment;

// The kernels work on copies of the heads' matrices in bf16, which are padded with zeros to whole
// blocks of rows and to `Width` columns. So their inner loops test no bounds.
template <int Width, int TileRows>
struct HeadTiles {
  static constexpr int kAcross = Width / kFragment;
  // The padding of a row spreads a column over the banks.
  static constexpr int kRows = TileRows, kDown = kRows / kFragment, kStep = Width + 8;

  using Rows = Factor[kAcross];
  using RowSums = Sums[kAcross];
  // A warp's rows against the rows of a tile.
  using Scores = Sums[kDown];

  struct alignas(16) Tile {
    // The fragment at this place.
    __device__ const Bf16* at(int down, int across) const {
      return values + (down * kStep + across) * kFragment;
    }

    Bf16 values[kRows * kStep];
  };

  // Calls action(fragment, pair, row, column) for the lane's pairs in the warp's rows.
  template <class Action>
  __device__ static void for_pairs(const Action& action) {
#pragma unroll
    for (int i = 0; i < kAcross * kPairs; ++i) {
      action(i / kPairs, i % kPairs, row_of_pair(i % kPairs),
             i / kPairs * kFragment + column_of_pair(i % kPairs));
    }
  }

  __device__ static void load(Rows& rows, const Bf16* first) {
    for_pairs([&](int fragment, int pair, int row, int column) {
      rows[fragment].pairs[pair] = Packed<Bf16, 2>::load(first + row * Width + column).words[0];
    });
  }

  __device__ static void store(const Rows& rows, Bf16* first) {
    for_pairs([&](int fragment, int pair, int row, int column) {
      *reinterpret_cast<Packed<Bf16, 2>*>(first + row * Width +
                                          column) = {{rows[fragment].pairs[pair]}};
    });
  }

  // scores += rows tile'
  __device__ static void add_dot_products(Scores& scores, const Rows& rows, const Tile& tile) {
#pragma unroll
    for (int i = 0; i < kAcross * kDown; ++i) {
      const int k = i / kDown, j = i % kDown;
      SharedFactor<true, kStep>(tile.at(j, k)).add_product(scores[j], rows[k]);
    }
  }

  // sums += weights tile
  __device__ static void add_weighted_rows(RowSums& sums, const Scores& weights, const Tile& tile) {
#pragma unroll
    for (int k = 0; k < kDown; ++k) {
      const Factor factor = weights[k].rounded();
#pragma unroll
      for (int j = 0; j < kAcross; ++j)
        SharedFactor<false, kStep>(tile.at(k, j)).add_product(sums[j], factor);
    }
  }

  // All threads of a block call it. It calls action(first row, tile of a, tile of b) for the rows
  // from `first` to `end`, while the next tiles are on their way.
  template <class Action>
  __device__ static void for_tiles(const Bf16* a, const Bf16* b, int first, int end,
                                   const Action& action) {
    __shared__ Tile tiles[2][2];
    const auto fetch = [&](int top, Tile(&into)[2]) {
#pragma unroll
      for (int pass = 0; pass < kRows * Width / (kThreads * kPack); ++pass) {
        const int at = (pass * kThreads + static_cast<int>(threadIdx.x)) * kPack;
        const int place = at / Width * kStep + at % Width;
        __pipeline_memcpy_async(into[0].values + place, a + std::int64_t{top} * Width + at, 16);
        __pipeline_memcpy_async(into[1].values + place, b + std::int64_t{top} * Width + at, 16);
      }
      __pipeline_commit();
    };
    fetch(first, tiles[0]);
#pragma unroll 1
    for (int top = first, turn = 0; top < end; top += kRows, turn ^= 1) {
      __pipeline_wait_prior(0);
      __syncthreads();
      if (top + kRows < end) fetch(top + kRows, tiles[turn ^ 1]);
      action(top, tiles[turn][0], tiles[turn][1]);
    }
  }
};

// Calls action(score, 0 or 1 for the lane's two rows, its row, its column).
template <int Count, class Action>
__device__ void for_scores(Sums (&scores)[Count], const Action& action) {
#pragma unroll
  for (int i = 0; i < Count * kPairs * 2; ++i) {
    const int fragment = i / (kPairs * 2), pair = i / 2 % kPairs;
    action(scores[fragment].pairs[pair][i % 2], pair % 2, row_of_pair(pair),
           fragment * kFragment + column_of_pair(pair) + i % 2);
  }
}

// Element by element.
template <int Count>
__device__ void multiply_scores(Sums (&scores)[Count], const Sums (&factors)[Count]) {
#pragma unroll
  for (int i = 0; i < Count * kPairs; ++i) {
    for (int j = 0; j < 2; ++j)
      scores[i / kPairs].pairs[i % kPairs][j] *= factors[i / kPairs].pairs[i % kPairs][j];
  }
}

}  // namespace ringfault::cuda::fast
