#pragma once

#include <cstring>

#include "ringfault/core/error.hpp"
#include "ringfault/core/number_formats.hpp"
#include "ringfault/kernels/cuda/emulator/cuda_runtime.hpp"

// The instructions of fast/mma.cuh, with the places that PTX gives each lane's elements.
namespace ringfault::cuda::fast {

inline std::uint32_t rounded_pair(float first, float second) {
  return bits_of(widen(narrow<Bf16>(first))) >> 16U | bits_of(widen(narrow<Bf16>(second)));
}

template <bool Transposes>
void ldmatrix(std::uint32_t (&pairs)[4], const Bf16* row) {
  invariant(reinterpret_cast<std::uintptr_t>(row) % 16 == 0, "ldmatrix reads rows of 16 bytes");
  emulator::LaneWords own{};
  std::memcpy(own.data(), row, 16);
  const emulator::WarpWords& rows = emulator::gather_in_warp(own);
  const unsigned group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    const auto in_column = [&](unsigned down) {
      return rows[8 * matrix + down][group / 2] >> (group % 2 * 16) & 0xFFFFU;
    };
    pairs[matrix] = Transposes ? in_column(2 * member) | in_column(2 * member + 1) << 16U
                               : rows[8 * matrix + group][member];
  }
}

// As in a tensor core, the 16 terms are added before they meet the sum.
inline void mma(float (&upper)[2], float (&lower)[2], const std::uint32_t (&a)[4],
                std::uint32_t b_first, std::uint32_t b_second) {
  const emulator::WarpWords& lanes =
      emulator::gather_in_warp({a[0], a[1], a[2], a[3], b_first, b_second});
  const unsigned group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  const auto term = [&](unsigned owners, unsigned word, unsigned k) {
    return float_of(lanes[4 * owners + k % 8 / 2][word] >> (k % 2 * 16) << 16U);
  };
  for (unsigned i = 0; i < 4; ++i) {
    float sum = 0;
    for (unsigned k = 0; k < 16; ++k)
      sum += term(group, i / 2 + k / 8 * 2, k) * term(2 * member + i % 2, 4 + k / 8, k);
    (i < 2 ? upper : lower)[i % 2] += sum;
  }
}

}  // namespace ringfault::cuda::fast
