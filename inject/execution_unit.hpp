#pragma once

#include <limits>

#include "ringfault/inject/target.hpp"

namespace ringfault {

// The bad execution unit of a fault at the site `unit`. A product's output is cut into square
// tiles, which are numbered row by row and dealt to the GPU's units in turn. These are logical
// coordinates, so every back end gives the same bits, however its kernels really share out the
// work.
class ExecutionUnit {
 public:
  static constexpr std::int64_t kTile = 64;

  // Reads the unit's keys, and `tensor`, `during` and `part`, which choose among the products.
  ExecutionUnit(const Table& fault, const TrainingConfig& config, RandomStream random);

  // The products in which the unit has a tile. Each has one role.
  const std::vector<Target>& targets() const { return targets_; }
  std::int64_t number() const { return number_; }

  // Calls `strike` with each run of elements that the unit gets wrong in the target's `output`.
  void for_each_run(Device& device, int target, Tensor output,
                    FunctionRef<void(Elements)> strike) const;

 private:
  void find_products(const Table& fault, const TrainingConfig& config);
  void choose_unit(const Table& fault, RandomStream random);
  void read_pattern(const Table& fault, RandomStream random);
  void strike_in_range(Device& device, Tensor output, Elements run,
                       FunctionRef<void(Elements)> strike) const;

  std::vector<Target> targets_;
  // By target.
  std::vector<MatrixShape> shapes_;
  std::int64_t number_ = 0, units_ = 0;
  // In each tile, runs of `run_` elements start every `stride_` rows and columns from `first_`, at
  // most `count_` times in each direction.
  std::int64_t first_ = 0, run_ = 0, stride_ = 0, count_ = 0;
  // Only elements whose right value has a magnitude in this range are struck.
  double least_ = 0, most_ = std::numeric_limits<double>::infinity();
};

}  // namespace ringfault
