#include "ringfault/train/training_config.hpp"

#include <algorithm>

#include "ringfault/train/model/decoder/decoder.hpp"

namespace ringfault {
namespace {

constexpr Step kMostSteps = 1'000'000'000'000;

template <class Action>
auto about_weights(const Table& model, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    model.fail("weights", error.what());
  }
}

CheckpointConfig read_checkpoint_config(const Table& train, const WeightsFile* weights) {
  const CheckpointConfig usual;
  CheckpointConfig config{.every = train.integer("checkpoint_every", usual.every, {1}),
                          .keep = train.integer("keep_checkpoints", usual.keep, {1, 500}),
                          .folder = train.path("checkpoint_dir"),
                          .origin = train.where("checkpoint_dir")};
  if (weights == nullptr || !config.folder) return config;
  std::error_code ignored;
  const std::filesystem::path input = std::filesystem::canonical(weights->name(), ignored);
  if (CheckpointConfig::is_checkpoint_name(input.filename()) &&
      std::filesystem::equivalent(input.parent_path(), *config.folder, ignored)) {
    train.fail("checkpoint_dir",
               "holds model.weights, which this run would delete; choose another folder");
  }
  return config;
}

// Nothing can be wrong with the built-in text, so then it is the model that does not suit it.
std::string data_origin_of(const Table& data, const Table& model, const ModelShape& shape,
                           const Corpus& corpus) {
  if (data.has("path")) return data.where("path");
  return model.where(2 * shape.context >= corpus.size() ? "context" : "vocabulary");
}

// The key that is furthest above its default is the likeliest reason for a job that is too big.
std::string size_origin_of(const Table& root, const ModelShape& shape, ClusterShape cluster) {
  struct Growth {
    const char* table;
    const char* key;
    std::int64_t factor;
  };
  const ModelShape usual;
  const std::array<Growth, 7> growths{
      {{"model", "width", shape.width * shape.width / (usual.width * usual.width)},
       {"model", "layers", shape.layers / usual.layers},
       {"model", "context", shape.context * shape.context / (usual.context * usual.context)},
       {"model", "vocabulary", shape.vocabulary / usual.vocabulary},
       {"train", "micro_batch", shape.micro_batch / usual.micro_batch},
       {"cluster", "nodes", cluster.nodes / ClusterShape().nodes},
       {"cluster", "gpus_per_node", cluster.gpus_per_node}}};
  const Growth& most = *std::max_element(growths.begin(), growths.end(),
                                         [](auto a, auto b) { return a.factor < b.factor; });
  const Table table = root.table(most.table);
  const bool from_weights =
      std::string_view(most.table) == "model" && table.has("weights") && !table.has(most.key);
  return table.where(from_weights ? "weights" : most.key);
}

}  // namespace

TrainingConfig TrainingConfig::read(const Table& root) {
  const auto seed = static_cast<std::uint64_t>(root.integer("seed", 1, {}));
  const Table cluster = root.table("cluster");
  const Table model = root.table("model");
  const Table data = root.table("data");
  const Table train = root.table("train");
  std::vector<std::string> notes;

  const auto corpus = std::make_shared<const Corpus>(data, seed, notes);
  std::shared_ptr<const WeightsFile> weights;
  if (const auto path = model.path("weights")) {
    weights = about_weights(model, [&] { return std::make_shared<const WeightsFile>(*path); });
  }
  const ModelShape shape =
      read_model_shape(model, train, weights.get(), corpus->usual_vocabulary(), notes);
  const auto decoder = std::make_shared<const Decoder>(shape);
  const Layout& layout = decoder->layout();
  if (weights) about_weights(model, [&] { weights->check_against(layout); });

  const ClusterShape cluster_shape = ClusterShape::read(cluster);
  const Step steps = train.integer("steps", 200, {1, kMostSteps});
  const std::int64_t bucket_bytes = train.size("bucket_size", "25MiB", {4, std::int64_t{1} << 40});
  return {
      .seed = seed,
      .cluster = cluster_shape,
      .backend = read_backend_kind(cluster),
      .math = read_math(model, read_backend_kind(cluster)),
      .ring = RingOptions::read(cluster),
      .timeout = cluster.duration("timeout", "10min"),
      .shape = shape,
      .model = decoder,
      .layout = layout,
      .weights = weights,
      .dataset = Dataset(data, data_origin_of(data, model, shape, *corpus), corpus, shape, seed),
      .noise = Noise(root.table("noise"), shape, seed),
      .steps = steps,
      .last_step = train.has("stop_after") ? train.integer("stop_after", steps, {1, steps}) : steps,
      .optimizer = Optimizer(train, steps),
      .bucket_elements = std::min(bucket_bytes / 4, layout.parameter_count),
      .checkpoints = read_checkpoint_config(train, weights.get()),
      .size_origin = size_origin_of(root, shape, cluster_shape),
      .cluster_origin = cluster.where("nodes"),
      .notes = std::move(notes)};
}

}  // namespace ringfault
