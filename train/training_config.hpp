#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "ringfault/core/placement.hpp"
#include "ringfault/kernels/backend.hpp"
#include "ringfault/net/ring_options.hpp"
#include "ringfault/train/data/dataset.hpp"
#include "ringfault/train/data/noise.hpp"
#include "ringfault/train/model/model.hpp"
#include "ringfault/train/optimizer.hpp"
#include "ringfault/train/state/weights_file.hpp"

namespace ringfault {

struct CheckpointConfig {
  Step every = 20;
  std::int64_t keep = 25;
  std::optional<std::filesystem::path> folder;
  // For messages about the folder.
  std::string origin;

  std::filesystem::path path_of(Step checkpoint) const;
  // Of the state of a recovery that no checkpoint holds yet.
  std::filesystem::path interim_path() const;
  static bool is_checkpoint_name(const std::string& name);
};

// What a scenario says about training: `seed`, [cluster], [model], [data] and [train].
struct TrainingConfig {
  // Opens the data and weights files and checks them, but loads nothing large.
  static TrainingConfig read(const Table& root);

  std::uint64_t seed;
  ClusterShape cluster;
  BackendKind backend;
  Math math;
  RingOptions ring;
  // How long a process waits for another.
  Duration timeout;
  ModelShape shape;
  std::shared_ptr<const Model> model;
  // A copy of the model's layout.
  Layout layout;
  // Null if the weights are drawn from the seed.
  std::shared_ptr<const WeightsFile> weights;
  Dataset dataset;
  Noise noise;
  // The schedule spans `steps`, and a run ends after `last_step`.
  Step steps, last_step;
  Optimizer optimizer;
  std::int64_t bucket_elements;
  CheckpointConfig checkpoints;
  // For messages about the job's size, and about its number of processes.
  std::string size_origin, cluster_origin;
  // What was assumed where the input left room for doubt.
  std::vector<std::string> notes;
};

}  // namespace ringfault
