#include "ringfault/train/model/shape.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/train/state/weights_file.hpp"

namespace ringfault {
namespace {

// With these limits no count of elements overflows 64 bits.
constexpr IntegerRange kLayers{1, 1024}, kWidth{1, 1 << 20}, kHeads{1, 4096}, kContext{1, 1 << 20},
    kVocabulary{2, 1 << 24}, kMicroBatch{1, 1 << 24};

// Heads leave no trace in the tensors' shapes, and a wrong number would train without complaint.
std::int64_t heads_without_record(const Table& model, const WeightsFile& weights,
                                  std::vector<std::string>& notes) {
  const ModelShape usual;
  if (!model.has("heads")) {
    if (weights.sizes().width != usual.width) {
      model.fail("heads", fmt::format("must be given: {} does not record it, and no config.json "
                                      "lies beside it",
                                      weights.name()));
    }
    notes.push_back(fmt::format("{}: {} does not record its number of heads; {} are assumed",
                                model.where("heads"), weights.name(), usual.heads));
  }
  return model.integer("heads", usual.heads, kHeads);
}

void take_sizes_from(const WeightsFile& weights, const Table& model, ModelShape& shape,
                     std::vector<std::string>& notes) {
  const auto agreed = [&](const char* key, std::int64_t in_file, IntegerRange range) {
    const std::int64_t value = model.integer(key, in_file, range);
    if (value != in_file) {
      model.fail(key, fmt::format("is {}, but {} has {}", value, weights.name(), in_file));
    }
    return value;
  };
  const WeightsFile::Sizes& sizes = weights.sizes();
  shape.layers = agreed("layers", sizes.layers, kLayers);
  shape.width = agreed("width", sizes.width, kWidth);
  shape.vocabulary = agreed("vocabulary", sizes.vocabulary, kVocabulary);
  shape.heads = sizes.heads ? agreed("heads", *sizes.heads, kHeads)
                            : heads_without_record(model, weights, notes);
  shape.positions = sizes.positions;
  shape.context = model.integer("context", std::min(shape.context, sizes.positions), kContext);
  if (shape.context > shape.positions) {
    model.fail("context", fmt::format("is {}, but {} has only {} positions", shape.context,
                                      weights.name(), shape.positions));
  }
}

}  // namespace

ModelShape read_model_shape(const Table& model, const Table& train, const WeightsFile* weights,
                            std::int64_t usual_vocabulary, std::vector<std::string>& notes) {
  ModelShape shape;
  if (weights != nullptr) {
    take_sizes_from(*weights, model, shape, notes);
  } else {
    shape.layers = model.integer("layers", shape.layers, kLayers);
    shape.width = model.integer("width", shape.width, kWidth);
    shape.heads = model.integer("heads", shape.heads, kHeads);
    shape.positions = shape.context = model.integer("context", shape.context, kContext);
    shape.vocabulary = model.integer("vocabulary", usual_vocabulary, kVocabulary);
  }
  if (shape.width % shape.heads != 0) {
    model.fail(
        model.has("heads") ? "heads" : "width",
        fmt::format("a width of {} does not divide into {} heads", shape.width, shape.heads));
  }
  const bool can_be_tied = weights == nullptr || weights->sizes().tied;
  shape.tied = model.boolean("tied", can_be_tied);
  if (shape.tied && !can_be_tied) {
    model.fail("tied",
               fmt::format("in {}, 'lm_head.weight' differs from 'wte.weight'", weights->name()));
  }
  const bool bf16 = model.choice("precision", "fp32", {"fp32", "bf16"}) == 1;
  shape.activations = bf16 ? DType::bf16 : DType::f32;
  shape.micro_batch = train.integer("micro_batch", shape.micro_batch, kMicroBatch);
  if (shape.tokens() > kMicroBatch.most) {
    train.fail("micro_batch",
               fmt::format("{} sequences of {} tokens are past the limit of {} tokens",
                           shape.micro_batch, shape.context, kMicroBatch.most));
  }
  return shape;
}

}  // namespace ringfault
