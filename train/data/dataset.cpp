#include "ringfault/train/data/dataset.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault {

Dataset::Dataset(const Table& data, std::string origin, std::shared_ptr<const Corpus> corpus,
                 const ModelShape& shape, std::uint64_t seed)
    : corpus_(std::move(corpus)),
      shape_(shape),
      random_(seed, Purpose::batch),
      origin_(std::move(origin)) {
  const double share = data.number("held_out", 0.1, {0, 0.5});
  const std::int64_t sequences = data.integer("held_out_sequences", 64, {1, 1 << 20});
  held_out_batches_ = (sequences + shape.micro_batch - 1) / shape.micro_batch;
  const std::int64_t window = shape.context + 1;
  if (corpus_->size() < 2 * window) {
    throw InputError(
        fmt::format("{}: {} has {}; a context of {} needs {}, to train on and to hold out", origin_,
                    corpus_->name(), counted(corpus_->size(), "token"), shape.context,
                    with_commas(2 * window)));
  }
  const auto held_out = static_cast<std::int64_t>(share * static_cast<double>(corpus_->size()));
  training_tokens_ = corpus_->size() - std::max(held_out, window);
  check_tokens(0, corpus_->opening());
}

void Dataset::training_batch(Step step, Rank rank, std::span<std::uint32_t> batch) const {
  for (std::int64_t slot = 0; slot < shape_.micro_batch; ++slot) {
    read_sequence(random_.below(training_tokens_ - shape_.context, {step, rank, slot}), slot,
                  batch);
  }
}

void Dataset::held_out_batch(std::int64_t index, std::span<std::uint32_t> batch) const {
  const std::int64_t starts = corpus_->size() - training_tokens_ - shape_.context;
  const std::int64_t sequences = held_out_batches_ * shape_.micro_batch;
  for (std::int64_t slot = 0; slot < shape_.micro_batch; ++slot) {
    const std::int64_t sequence = index * shape_.micro_batch + slot;
    read_sequence(training_tokens_ + starts * sequence / sequences, slot, batch);
  }
}

void Dataset::read_sequence(std::int64_t start, std::int64_t slot,
                            std::span<std::uint32_t> batch) const {
  for (const std::int64_t shift : {0, 1}) {
    const auto tokens =
        batch.subspan(shift * shape_.tokens() + slot * shape_.context, shape_.context);
    corpus_->read(start + shift, tokens);
    check_tokens(start + shift, tokens);
  }
}

void Dataset::check_tokens(std::int64_t start, std::span<const std::uint32_t> tokens) const {
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] < shape_.vocabulary) continue;
    throw InputError(fmt::format(
        "{}: {}, read as {}: token {} is {}, but the model's vocabulary is {}; set "
        "model.vocabulary "
        "or data.format",
        origin_, corpus_->name(), corpus_->format(), start + i, tokens[i], shape_.vocabulary));
  }
}

}  // namespace ringfault
