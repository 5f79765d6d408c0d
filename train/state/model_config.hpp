#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ringfault/train/model/shape.hpp"

namespace ringfault {

// The JSON files of a Hugging Face model. Problems are InputErrors.

// What a model's tensors and its config.json say of its shape.
struct StoredShape {
  Family family = Family::gpt2;
  std::int64_t layers = 0, width = 0, vocabulary = 0, positions = 0;
  std::optional<std::int64_t> heads;
  // False if it has an output layer that differs from its token table.
  bool tied = true;
  // Only for Llama. It has an output layer if that is stored, even as a copy of the token table.
  bool has_output_layer = false;
  std::int64_t kv_heads = 0, head_width = 0, mlp_width = 0;
  float norm_epsilon = 0;
  RotarySettings rotary;
};

// Adds what the text of a config.json says to a shape that has its family and width. It refuses a
// feature that the model here lacks, and passes over a config.json of another model than a GPT-2's
// own. `origin` is for messages.
void read_model_config(const std::string& text, const std::string& origin, StoredShape& shape);

// The text of a config.json with what a Llama's tensors do not tell.
std::string llama_config_of(const ModelShape& shape);
// The key under which ringfault stores that text in the metadata of a safetensors file.
inline constexpr const char* kLlamaConfigKey = "llama_config";

// The files that a model.safetensors.index.json names.
std::vector<std::filesystem::path> shards_in(const std::filesystem::path& index);

}  // namespace ringfault
