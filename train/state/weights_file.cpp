#include "ringfault/train/state/weights_file.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/core/json_input.hpp"

namespace ringfault {
namespace {

namespace fs = std::filesystem;

fs::path file_in(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) ? path / "model.safetensors" : path;
}

// The causal mask that older files carry, and what else a checkpoint holds.
bool is_no_weight(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.starts_with("optimizer.") || name.starts_with("ringfault.");
}

nlohmann::json read_json(const fs::path& path) {
  try {
    return parse_json(read_text_file(path, 1 << 20));
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{}: not valid JSON: {:.200}", path.string(), error.what()));
  }
}

std::optional<std::int64_t> size_in(const nlohmann::json& config, const char* key,
                                    const fs::path& path) {
  if (!config.contains(key)) return std::nullopt;
  const double size = config[key].is_number() ? config[key].get<double>() : 0;
  if (size < 1 || size > 0x1p31 || size != std::floor(size)) {
    throw InputError(fmt::format("{}: {} must be a positive whole number", path.string(), key));
  }
  return static_cast<std::int64_t>(size);
}

// OpenAI's four models and their distillations all have heads of width 64.
bool has_published_shape(const WeightsFile::Sizes& sizes) {
  constexpr std::array kWidths{768, 1024, 1280, 1600};
  return sizes.vocabulary == 50257 && sizes.positions == 1024 &&
         std::count(kWidths.begin(), kWidths.end(), sizes.width) > 0;
}

}  // namespace

WeightsFile::WeightsFile(const fs::path& path) : file_(File::open(file_in(path))) {
  safetensors::Header header = safetensors::read_header(file_);
  for (safetensors::Entry& stored : header.entries) {
    // Left by GPT2LMHeadModel, DistributedDataParallel and torch.compile.
    for (const std::string_view prefix : {"module.", "_orig_mod.", "module.", "transformer."}) {
      if (stored.name.starts_with(prefix)) stored.name.erase(0, prefix.size());
    }
    if (!is_no_weight(stored.name) && !entries_.emplace(stored.name, stored).second) {
      fail(fmt::format("has '{}' twice", stored.name));
    }
  }
  merge_tied_output();
  read_sizes();
  if (const auto heads = header.metadata.find("n_head"); heads != header.metadata.end()) {
    sizes_.heads = std::strtoll(heads->second.c_str(), nullptr, 10);
  } else {
    read_config(file_in(path).replace_filename("config.json"));
  }
  if (!sizes_.heads && has_published_shape(sizes_)) sizes_.heads = sizes_.width / 64;
}

void WeightsFile::fail(const std::string& cause) const {
  throw InputError(fmt::format("{}: {}", name(), cause));
}

const safetensors::Entry& WeightsFile::entry(const std::string& tensor) const {
  const auto found = entries_.find(tensor);
  // An untied model can start from a tied one.
  if (found == entries_.end() && tensor == "lm_head.weight") return entry("wte.weight");
  if (found == entries_.end()) fail(fmt::format("has no tensor '{}', which a GPT-2 needs", tensor));
  if (!safetensors::is_float(found->second)) {
    fail(fmt::format("'{}' is {}; F32, F16, BF16 and F64 can be read", tensor, found->second.type));
  }
  return found->second;
}

// Savers keep the tied matrix under either of its names, or under both.
void WeightsFile::merge_tied_output() {
  if (!entries_.contains("lm_head.weight")) return;
  const safetensors::Entry output = entry("lm_head.weight");
  entries_.erase("lm_head.weight");
  if (entries_.emplace("wte.weight", output).second) return;
  const safetensors::Entry& input = entry("wte.weight");
  constexpr std::int64_t kPiece = 1 << 16;
  bool tied = input.dimensions == output.dimensions && input.dimensions.size() == 2;
  const std::int64_t count = tied ? input.dimensions[0] * input.dimensions[1] : 0;
  for (std::int64_t first = 0; tied && first < count; first += kPiece) {
    std::vector<float> ours(std::min(kPiece, count - first));
    std::vector<float> theirs(ours.size());
    safetensors::read_floats(file_, input, first, ours);
    safetensors::read_floats(file_, output, first, theirs);
    tied = std::memcmp(ours.data(), theirs.data(), ours.size() * sizeof(float)) == 0;
  }
  if (!tied) entries_.emplace("lm_head.weight", output);
}

void WeightsFile::read_sizes() {
  const auto& tokens = entry("wte.weight").dimensions;
  const auto& positions = entry("wpe.weight").dimensions;
  if (tokens.size() != 2 || positions.size() != 2) fail("its embedding tables are not matrices");
  sizes_ = {.layers = 1,
            .width = tokens[1],
            .vocabulary = tokens[0],
            .positions = positions[0],
            .tied = !entries_.contains("lm_head.weight")};
  while (entries_.contains(fmt::format("h.{}.ln_1.weight", sizes_.layers))) ++sizes_.layers;
}

void WeightsFile::read_config(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return;
  const nlohmann::json config = read_json(path);
  // A file of that name may belong to something else.
  if (size_in(config, "n_embd", path) != sizes_.width) return;
  const nlohmann::json supported{{"activation_function", {"gelu_new", "gelu_pytorch_tanh"}},
                                 {"layer_norm_epsilon", {1e-5}},
                                 {"scale_attn_weights", {true}},
                                 {"scale_attn_by_inverse_layer_idx", {false}}};
  for (const auto& [key, values] : supported.items()) {
    if (config.contains(key) && std::count(values.begin(), values.end(), config[key]) == 0) {
      throw InputError(
          fmt::format("{}: only {} = {} is supported", path.string(), key, values.front().dump()));
    }
  }
  sizes_.heads = size_in(config, "n_head", path);
}

void WeightsFile::check_against(const Layout& layout) const {
  std::map<std::string, safetensors::Entry> unused = entries_;
  for (const Parameter& parameter : layout.parameters) {
    const auto& dimensions = entry(parameter.name).dimensions;
    if (dimensions != parameter.dimensions) {
      fail(fmt::format("'{}' is [{}], but the model needs [{}]", parameter.name,
                       fmt::join(dimensions, ", "), fmt::join(parameter.dimensions, ", ")));
    }
    unused.erase(parameter.name);
  }
  if (!unused.empty()) fail(fmt::format("'{}' is no part of this GPT-2", unused.begin()->first));
}

void WeightsFile::read(const Parameter& parameter, std::int64_t first,
                       std::span<float> values) const {
  safetensors::read_floats(file_, entry(parameter.name), first, values);
}

}  // namespace ringfault
