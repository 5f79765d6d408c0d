#pragma once

#include <limits>
#include <span>

#include "ringfault/inject/target.hpp"

namespace ringfault {

// The bad execution unit of a fault at the site `unit`. A product's output is cut into square
// tiles, which are numbered row by row and dealt to the GPU's units in turn. These are logical
// coordinates, so every back end gives the same bits, however its kernels really share out the
// work. The built-in trainer and the PyTorch injector both use it.
class ExecutionUnit {
 public:
  static constexpr std::int64_t kTile = 64;

  // Reads the unit's keys. `products` has the shape of the output of each product that the fault
  // may strike, and is not empty.
  ExecutionUnit(const Table& fault, std::vector<MatrixShape> products, RandomStream random);

  std::int64_t number() const { return number_; }
  bool has_tile_in(MatrixShape shape) const;

  // Calls `strike` with each run of elements that the unit gets wrong in a product's `output`.
  void for_each_run(Device& device, MatrixShape shape, Tensor output,
                    FunctionRef<void(Elements)> strike) const;

 private:
  void choose_unit(const Table& fault, std::span<const MatrixShape> products, RandomStream random);
  void read_pattern(const Table& fault, std::span<const MatrixShape> products, RandomStream random);
  void strike_in_range(Device& device, Tensor output, Elements run,
                       FunctionRef<void(Elements)> strike) const;

  std::int64_t number_ = 0, units_ = 0;
  // In each tile, runs of `run_` elements start every `stride_` rows and columns from `first_`, at
  // most `count_` times in each direction.
  std::int64_t first_ = 0, run_ = 0, stride_ = 0, count_ = 0;
  // Only elements whose right value has a magnitude in this range are struck.
  double least_ = 0, most_ = std::numeric_limits<double>::infinity();
};

// Each run of a firing gets random bits of its own. Returns the occasion that keys those bits.
std::int64_t occasion_of_run(const RandomStream& bits, std::int64_t occasion, Elements run);

// Reads `part`, and returns whether only the matrix unit is bad.
bool read_only_matrix_unit(const Table& fault);

}  // namespace ringfault
