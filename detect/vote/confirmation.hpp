#pragma once

#include <cstdint>
#include <span>

namespace ringfault {

// A check of a GPU's own work senses with a limit that rounding can pass now and then. These
// functions then compute the suspect part again on the CPU, since a bad unit can repeat its error.

// How a device rounds.
struct Rounding {
  // Whether results are stored in bf16.
  bool bf16 = false;
  // Whether the device has the CPU's arithmetic. If not, it may round factors and intermediate
  // results to bf16, add in any order, and truncate its sums.
  bool exact = true;
  // Whether the factors are bf16 as they are stored, so that no device rounds them.
  bool bf16_factors = bf16;
};

// Some rows of one column of a product. The factors are as the product multiplied them.
struct SuspectColumn {
  // `a` is [rows, depth]. The length of `b` is the depth, and that of `out` the rows.
  std::span<const float> a, b, out;
  float bias = 0;
};

// One head of attention in one sequence. A position has a row of `width` values in `out`, and three
// such rows in `qkv`.
struct SuspectHead {
  std::span<const float> qkv, d_qkv, out, d_out;
  std::int64_t width = 0;
  // The channel whose results are in doubt.
  std::int64_t channel = 0;
};

// What rounding reaches in a sum of results, as a share of the root of their summed squares.
float sum_limit_of_product(Rounding rounding, std::int64_t depth);
float sum_limit_of_attention(Rounding rounding);

// Whether some result is further off than any rounding can make it.
bool has_erred(const SuspectColumn& product, Rounding rounding);
bool has_erred(const SuspectHead& attention, Rounding rounding);

}  // namespace ringfault
