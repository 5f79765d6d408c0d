#include "ringfault/train/model/shape.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/train/state/weights_file.hpp"

namespace ringfault {
namespace {

// With these limits no count of elements overflows 64 bits.
constexpr IntegerRange kLayers{1, 1024}, kWidth{1, 1 << 20}, kHeads{1, 4096}, kContext{1, 1 << 20},
    kVocabulary{2, 1 << 24}, kMicroBatch{1, 1 << 24}, kMlpWidth{1, 1 << 22};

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

// Reads a key that the weights settle.
std::int64_t agreed(const Table& model, const char* key, std::int64_t in_file, IntegerRange range,
                    const WeightsFile& weights) {
  const std::int64_t value = model.integer(key, in_file, range);
  if (value != in_file)
    model.fail(key, fmt::format("is {}, but {} has {}", value, weights.name(), in_file));
  return value;
}

// A key with a default is left out of GPT-2's resolved scenario, which stored runs are compared by.
Family read_family(const Table& model, const WeightsFile* weights) {
  const Family usual = weights != nullptr ? weights->sizes().family : Family::gpt2;
  if (usual == Family::gpt2 && !model.has("family")) return usual;
  const std::vector<std::string> names{"gpt2", "llama"};
  const std::string& usual_name = names[static_cast<std::size_t>(usual)];
  const auto family = static_cast<Family>(model.choice("family", usual_name, names));
  if (weights != nullptr && family != usual)
    model.fail("family",
               fmt::format("{} holds a model of the family {}", weights->name(), usual_name));
  return family;
}

void read_llama_keys(const Table& model, const WeightsFile* weights, ModelShape& shape) {
  if (weights != nullptr) {
    const WeightsFile::Sizes& sizes = weights->sizes();
    shape.kv_heads = agreed(model, "kv_heads", sizes.kv_heads, kHeads, *weights);
    shape.mlp_width = agreed(model, "mlp_width", sizes.mlp_width, kMlpWidth, *weights);
    shape.head_width = sizes.head_width;
    shape.norm_epsilon = sizes.norm_epsilon;
    shape.rotary = sizes.rotary;
  } else {
    shape.kv_heads = model.integer("kv_heads", shape.heads, kHeads);
    // Llama's rule is 8/3 of the width, rounded up. At a width of 4,096 it gives 11,008.
    const std::int64_t multiple = shape.width >= 1024 ? 256 : 8;
    const std::int64_t usual = (8 * shape.width / 3 + multiple - 1) / multiple * multiple;
    shape.mlp_width = model.integer("mlp_width", usual, kMlpWidth);
  }
  if (shape.heads % shape.kv_heads != 0) {
    model.fail("kv_heads",
               fmt::format("{} heads do not divide into {} groups", shape.heads, shape.kv_heads));
  }
  if (shape.head_width % 2 != 0) {
    model.fail(model.has("heads") ? "heads" : "width",
               fmt::format("rotary positions need heads of an even width, and these are {} wide",
                           shape.head_width));
  }
}

void take_sizes_from(const WeightsFile& weights, const Table& model, ModelShape& shape,
                     std::vector<std::string>& notes) {
  const WeightsFile::Sizes& sizes = weights.sizes();
  shape.layers = agreed(model, "layers", sizes.layers, kLayers, weights);
  shape.width = agreed(model, "width", sizes.width, kWidth, weights);
  shape.vocabulary = agreed(model, "vocabulary", sizes.vocabulary, kVocabulary, weights);
  shape.heads = sizes.heads ? agreed(model, "heads", *sizes.heads, kHeads, weights)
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
  ModelShape shape{.family = read_family(model, weights)};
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
  shape.head_width = shape.width / shape.heads;
  shape.kv_heads = shape.heads;
  shape.mlp_width = 4 * shape.width;
  if (shape.family == Family::llama) {
    read_llama_keys(model, weights, shape);
  } else {
    for (const char* key : {"kv_heads", "mlp_width"}) model.forbid(key, "needs family = \"llama\"");
  }
  shape.recompute = model.has("recompute") && model.boolean("recompute", false);
  const bool can_be_tied = weights == nullptr || weights->sizes().tied;
  shape.tied = model.boolean("tied", can_be_tied);
  if (shape.tied && !can_be_tied) {
    model.fail("tied", fmt::format("in {}, 'lm_head.weight' differs from '{}'", weights->name(),
                                   weights->token_table()));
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
