#pragma once

#include <span>

#include "ringfault/core/random.hpp"
#include "ringfault/core/scenario/table.hpp"
#include "ringfault/train/model/shape.hpp"

namespace ringfault {

// The [noise] table: what makes a healthy run hard on checks. It is seeded, so the run still
// repeats.
class Noise {
 public:
  Noise(const Table& noise, const ModelShape& shape, std::uint64_t seed);

  // `execution` tells apart the times that one micro-batch is computed.
  void apply(Step step, Rank rank, std::int64_t execution, std::span<std::uint32_t> batch) const;
  // Whether two computations of one micro-batch have the same bits.
  bool repeats() const { return !shuffles_; }

 private:
  ModelShape shape_;
  bool shuffles_;
  double odd_batch_probability_;
  RandomStream random_;
};

}  // namespace ringfault
