#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ringfault {

// A check of a GPU's own work senses with a limit that rounding can pass now and then. These
// functions then compute the suspect part again on the CPU, since a bad unit can repeat its error.

// How a device rounds.
struct Rounding {
  // Whether results are stored in bf16.
  bool bf16 = false;
  // Whether the device has the CPU's arithmetic. If not, it may add in any order and truncate its
  // sums, and where results are bf16 it may round intermediate results to that too.
  bool exact = true;
  // The unit of rounding to which it may cut the factors of a product. It is 0 if they stay as they
  // are stored.
  double of_factors = 0;
  // Whether sums that are not finished may be stored in bf16, as under cuBLAS's split-K.
  bool bf16_partial_sums = false;
  // The range in which a result proves anything. Outside it the device may overflow or underflow.
  double smallest = 1e-30, largest = 1e30;
};

inline constexpr double kBf16Roundoff = 0x1p-8;

// Some rows of one column of a product. The factors are as the product multiplied them.
struct SuspectColumn {
  // `a` is [rows, depth]. The length of `b` is the depth, and that of `out` the rows. `addend` has
  // what was added to each row's product, such as a bias.
  std::span<const float> a, b, out, addend;
};

// One key head of attention in one sequence, with the query heads that share it. A position has a
// row of `width` values in each tensor.
struct SuspectHead {
  struct OfQueries {
    std::span<const float> query, d_query, out, d_out;
    // [queries, keys], which is added to the scores. It can be empty.
    std::span<const float> mask;
  };

  std::span<const float> key, d_key, value, d_value;
  std::vector<OfQueries> heads;
  std::int64_t width = 0;
  // The channel whose results are in doubt.
  std::int64_t channel = 0;
  bool causal = true;
  double scale = 1;
};

// What rounding reaches in a sum of results, as a share of the root of their summed squares.
float sum_limit_of_product(Rounding rounding, std::int64_t depth);
float sum_limit_of_attention(Rounding rounding);

// Whether some result is further off than any rounding can make it.
bool has_erred(const SuspectColumn& product, Rounding rounding);
bool has_erred(const SuspectHead& attention, Rounding rounding);

}  // namespace ringfault
