#include "ringfault/train/data/tokens_in_use.hpp"

namespace ringfault {

TokensInUse::TokensInUse(const ModelShape& shape)
    : batch_(2 * shape.tokens()), seen_(shape.vocabulary) {
  ids_.reserve(shape.vocabulary);
}

void TokensInUse::find(const Dataset& dataset, Step step, int ranks) {
  for (const std::uint32_t id : ids_) seen_[id] = false;
  ids_.clear();
  for (Rank rank = 0; rank < ranks; ++rank) {
    dataset.training_batch(step, rank, batch_);
    for (const std::uint32_t id : std::span(batch_).first(batch_.size() / 2)) {
      if (!seen_[id]) ids_.push_back(id);
      seen_[id] = true;
    }
  }
}

}  // namespace ringfault
