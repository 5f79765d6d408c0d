#pragma once

#include <memory>
#include <span>

#include "ringfault/core/ids.hpp"
#include "ringfault/core/random.hpp"
#include "ringfault/train/data/corpus.hpp"
#include "ringfault/train/model/shape.hpp"

namespace ringfault {

// Cuts micro-batches from a corpus, whose end is held out. A batch is all its sequences' inputs,
// then all their targets. It depends on seed, step and rank alone, so any GPU can get it again.
class Dataset {
 public:
  // `origin` starts the messages about data that does not suit the model.
  Dataset(const Table& data, std::string origin, std::shared_ptr<const Corpus> corpus,
          const ModelShape& shape, std::uint64_t seed);

  const Corpus& corpus() const { return *corpus_; }
  std::int64_t held_out_batches() const { return held_out_batches_; }

  void training_batch(Step step, Rank rank, std::span<std::uint32_t> batch) const;
  // Evenly spaced sequences of the held-out part.
  void held_out_batch(std::int64_t index, std::span<std::uint32_t> batch) const;

 private:
  void read_sequence(std::int64_t start, std::int64_t slot, std::span<std::uint32_t> batch) const;
  void check_tokens(std::int64_t start, std::span<const std::uint32_t> tokens) const;

  std::shared_ptr<const Corpus> corpus_;
  ModelShape shape_;
  RandomStream random_;
  std::string origin_;
  std::int64_t training_tokens_ = 0;
  std::int64_t held_out_batches_ = 0;
};

}  // namespace ringfault
