#pragma once

#include <span>
#include <vector>

#include "ringfault/train/data/dataset.hpp"

namespace ringfault {

// The distinct input tokens of a step's batches on all ranks: the rows of the token table that have
// a gradient. Any process can find them without asking another.
class TokensInUse {
 public:
  explicit TokensInUse(const ModelShape& shape);

  void find(const Dataset& dataset, Step step, int ranks);
  std::span<const std::uint32_t> ids() const { return ids_; }

 private:
  std::vector<std::uint32_t> batch_, ids_;
  std::vector<bool> seen_;
};

}  // namespace ringfault
