#include "ringfault/train/state/weights_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "ringfault/core/error.hpp"

namespace ringfault {
namespace {

namespace fs = std::filesystem;

fs::path file_in(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return path;
  const fs::path whole = path / "model.safetensors", index = path / "model.safetensors.index.json";
  return fs::exists(index, ignored) && !fs::exists(whole, ignored) ? index : whole;
}

// The causal mask and the rotary frequencies that older files carry, and what else a checkpoint
// holds.
bool is_no_weight(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with("rotary_emb.inv_freq") || name.starts_with("optimizer.") ||
         name.starts_with("ringfault.");
}

// OpenAI's four models and their distillations all have heads of width 64.
bool has_published_shape(const WeightsFile::Sizes& sizes) {
  constexpr std::array kWidths{768, 1024, 1280, 1600};
  return sizes.vocabulary == 50257 && sizes.positions == 1024 &&
         std::count(kWidths.begin(), kWidths.end(), sizes.width) > 0;
}

}  // namespace

WeightsFile::WeightsFile(const fs::path& path) : name_(file_in(path).string()) {
  std::map<std::string, std::string> metadata;
  if (name_.ends_with(".index.json")) {
    for (const fs::path& shard : shards_in(name_)) add_file(shard);
  } else {
    metadata = add_file(name_);
  }
  if (entries_.contains("layers.0.input_layernorm.weight")) sizes_.family = Family::llama;
  sizes_.has_output_layer = entries_.contains("lm_head.weight");
  merge_tied_output();
  read_sizes();
  std::error_code ignored;
  const fs::path config = fs::path(name_).replace_filename("config.json");
  if (sizes_.family == Family::llama && metadata.contains(kLlamaConfigKey)) {
    read_model_config(metadata[kLlamaConfigKey], name_, sizes_);
  } else if (sizes_.family == Family::gpt2 && metadata.contains("n_head")) {
    sizes_.heads = std::strtoll(metadata["n_head"].c_str(), nullptr, 10);
  } else if (fs::is_regular_file(config, ignored)) {
    read_model_config(read_text_file(config, 1 << 20), config.string(), sizes_);
  } else if (sizes_.family == Family::llama) {
    fail("a Llama needs its config.json beside it, for its heads and its rotary positions");
  }
  if (!sizes_.heads && has_published_shape(sizes_)) sizes_.heads = sizes_.width / 64;
}

std::map<std::string, std::string> WeightsFile::add_file(const fs::path& path) {
  safetensors::Header header = safetensors::read_header(files_.emplace_back(File::open(path)));
  for (safetensors::Entry& stored : header.entries) {
    // Left by DistributedDataParallel, torch.compile and the classes with an output layer.
    for (const std::string_view prefix :
         {"module.", "_orig_mod.", "module.", "transformer.", "model."}) {
      if (stored.name.starts_with(prefix)) stored.name.erase(0, prefix.size());
    }
    if (!is_no_weight(stored.name) &&
        !entries_.emplace(stored.name, Entry{stored, files_.size() - 1}).second) {
      fail(fmt::format("has '{}' twice", stored.name));
    }
  }
  return std::move(header.metadata);
}

void WeightsFile::fail(const std::string& cause) const {
  throw InputError(fmt::format("{}: {}", name(), cause));
}

const WeightsFile::Entry& WeightsFile::entry(const std::string& tensor) const {
  const auto found = entries_.find(tensor);
  // An untied model can start from a tied one.
  if (found == entries_.end() && tensor == "lm_head.weight") return entry(token_table());
  if (found == entries_.end())
    fail(fmt::format("has no tensor '{}', which a {} needs", tensor, family_name()));
  if (!safetensors::is_float(found->second)) {
    fail(fmt::format("'{}' is {}; F32, F16, BF16 and F64 can be read", tensor, found->second.type));
  }
  return found->second;
}

// Savers keep the tied matrix under either of its names, or under both.
void WeightsFile::merge_tied_output() {
  if (!entries_.contains("lm_head.weight")) return;
  const Entry output = entry("lm_head.weight");
  entries_.erase("lm_head.weight");
  if (entries_.emplace(token_table(), output).second) return;
  const Entry& input = entry(token_table());
  constexpr std::int64_t kPiece = 1 << 16;
  bool tied = input.dimensions == output.dimensions && input.dimensions.size() == 2;
  const std::int64_t count = tied ? input.dimensions[0] * input.dimensions[1] : 0;
  for (std::int64_t first = 0; tied && first < count; first += kPiece) {
    std::vector<float> ours(std::min(kPiece, count - first));
    std::vector<float> theirs(ours.size());
    safetensors::read_floats(files_[input.file], input, first, ours);
    safetensors::read_floats(files_[output.file], output, first, theirs);
    tied = std::memcmp(ours.data(), theirs.data(), ours.size() * sizeof(float)) == 0;
  }
  if (!tied) entries_.emplace("lm_head.weight", output);
}

const std::vector<std::int64_t>& WeightsFile::matrix(const std::string& tensor) const {
  if (entry(tensor).dimensions.size() != 2) fail(fmt::format("'{}' is not a matrix", tensor));
  return entry(tensor).dimensions;
}

void WeightsFile::read_sizes() {
  const bool is_llama = sizes_.family == Family::llama;
  sizes_.vocabulary = matrix(token_table())[0];
  sizes_.width = matrix(token_table())[1];
  sizes_.tied = !entries_.contains("lm_head.weight");
  if (is_llama) {
    sizes_.mlp_width = matrix("layers.0.mlp.up_proj.weight")[0];
  } else {
    sizes_.positions = matrix("wpe.weight")[0];
  }
  const char* first_norm = is_llama ? "layers.{}.input_layernorm.weight" : "h.{}.ln_1.weight";
  sizes_.layers = 1;
  while (entries_.contains(fmt::format(fmt::runtime(first_norm), sizes_.layers))) ++sizes_.layers;
}

void WeightsFile::check_against(const Layout& layout) const {
  std::map<std::string, Entry> unused = entries_;
  for (const Parameter& parameter : layout.parameters) {
    const auto& dimensions = entry(parameter.name).dimensions;
    if (dimensions != parameter.dimensions) {
      fail(fmt::format("'{}' is [{}], but the model needs [{}]", parameter.name,
                       fmt::join(dimensions, ", "), fmt::join(parameter.dimensions, ", ")));
    }
    unused.erase(parameter.name);
  }
  if (!unused.empty())
    fail(fmt::format("'{}' is not part of this {}", unused.begin()->first, family_name()));
}

void WeightsFile::read(const Parameter& parameter, std::int64_t first,
                       std::span<float> values) const {
  const Entry& stored = entry(parameter.name);
  safetensors::read_floats(files_[stored.file], stored, first, values);
}

}  // namespace ringfault
