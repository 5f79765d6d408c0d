#include "ringfault/train/state/model_config.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"
#include "ringfault/core/json_input.hpp"

namespace ringfault {
namespace {

using Json = nlohmann::json;

// One object of a JSON file. A key whose value is null counts as left out.
class ConfigTable {
 public:
  ConfigTable(Json json, std::string origin) : json_(std::move(json)), origin_(std::move(origin)) {}

  static ConfigTable parse(const std::string& text, const std::string& origin) {
    try {
      return {parse_json(text), origin};
    } catch (const Json::exception& error) {
      throw InputError(fmt::format("{}: not valid JSON: {:.200}", origin, error.what()));
    }
  }

  bool has(const std::string& key) const { return json_.contains(key) && !json_[key].is_null(); }
  Json value(const std::string& key) const { return has(key) ? json_[key] : Json(); }

  ConfigTable table(const std::string& key) const {
    if (has(key) && !json_[key].is_object()) fail(key + " must be an object");
    return {value(key), origin_};
  }

  std::optional<std::int64_t> size(const std::string& key) const {
    if (!has(key)) return std::nullopt;
    const double size = json_[key].is_number() ? json_[key].get<double>() : 0;
    if (size < 1 || size > 0x1p31 || size != std::floor(size))
      fail(key + " must be a positive whole number");
    return static_cast<std::int64_t>(size);
  }

  double number(const std::string& key, std::optional<double> usual, double least) const {
    if (!has(key) && usual) return *usual;
    if (!value(key).is_number() || value(key) < least || value(key) > 1e30)
      fail(fmt::format("{} must be a number from {} to 1e30", key, least));
    return value(key);
  }

  // `supported` has, for each key, the values that it may have.
  void allow_only(const Json& supported) const {
    for (const auto& [key, values] : supported.items()) {
      if (!has(key) || std::count(values.begin(), values.end(), json_[key]) > 0) continue;
      fail(fmt::format("{} = {:.100} is not supported; it must be {}", key, json_[key].dump(),
                       values.empty() ? "left out" : values.front().dump()));
    }
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(fmt::format("{}: {}", origin_, cause));
  }

 private:
  Json json_;
  std::string origin_;
};

void read_gpt2_config(const ConfigTable& config, StoredShape& shape) {
  // A file of that name may belong to something else.
  if (config.size("n_embd") != shape.width) return;
  config.allow_only({{"activation_function", {"gelu_new", "gelu_pytorch_tanh"}},
                     {"layer_norm_epsilon", {1e-5}},
                     {"scale_attn_weights", {true}},
                     {"scale_attn_by_inverse_layer_idx", {false}}});
  shape.heads = config.size("n_head");
}

// From version 5 on, transformers keeps these keys in `rope_parameters`.
RotarySettings read_rotary(const ConfigTable& config) {
  const ConfigTable rope =
      config.table(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  const Json types = Json::array({"default", "llama3"});
  rope.allow_only({{"rope_type", types}, {"type", types}, {"partial_rotary_factor", {1}}});
  RotarySettings rotary;
  rotary.theta = rope.number("rope_theta", config.number("rope_theta", rotary.theta, 1), 1);
  if (rope.value(rope.has("rope_type") ? "rope_type" : "type") != "llama3") return rotary;
  rotary.factor = rope.number("factor", {}, 1);
  rotary.low_frequency_factor = rope.number("low_freq_factor", {}, 0);
  rotary.high_frequency_factor = rope.number("high_freq_factor", {}, 0);
  rotary.original_context = rope.number("original_max_position_embeddings", {}, 1);
  if (rotary.high_frequency_factor <= rotary.low_frequency_factor)
    rope.fail("high_freq_factor must be above low_freq_factor");
  return rotary;
}

// Other families have the same tensors and compute something else, so `model_type` must be Llama's.
// The defaults are those of transformers.
void read_llama_config(const ConfigTable& config, StoredShape& shape) {
  config.allow_only({{"model_type", {"llama"}},
                     {"hidden_act", Json::array({"silu", "swish"})},
                     {"attention_bias", {false}},
                     {"mlp_bias", {false}},
                     {"attention_dropout", {0}},
                     {"partial_rotary_factor", {1}},
                     {"rope_interleaved", {false}},
                     {"sliding_window", Json::array()},
                     {"quantization_config", Json::array()},
                     {"auto_map", Json::array()}});
  for (const auto& [key, in_tensors] : {std::pair{"hidden_size", shape.width},
                                        {"num_hidden_layers", shape.layers},
                                        {"vocab_size", shape.vocabulary},
                                        {"intermediate_size", shape.mlp_width}}) {
    if (config.size(key).value_or(in_tensors) != in_tensors)
      config.fail(
          fmt::format("{} is {}, but the weights have {}", key, *config.size(key), in_tensors));
  }
  if (config.value("tie_word_embeddings") == false) {
    if (!shape.has_output_layer)
      config.fail("tie_word_embeddings is false, but the weights have no 'lm_head.weight'");
    shape.tied = false;
  }
  if (!config.has("num_attention_heads")) config.fail("num_attention_heads is missing");
  const std::int64_t heads = config.size("num_attention_heads").value_or(1);
  shape.heads = heads;
  shape.kv_heads = config.size("num_key_value_heads").value_or(heads);
  shape.head_width = config.size("head_dim").value_or(shape.width / heads);
  if (shape.head_width > 1 << 16) config.fail("head_dim is past the limit of 65,536");
  shape.positions = config.size("max_position_embeddings").value_or(2048);
  shape.norm_epsilon = static_cast<float>(config.number("rms_norm_eps", 1e-6, 0));
  shape.rotary = read_rotary(config);
}

}  // namespace

void read_model_config(const std::string& text, const std::string& origin, StoredShape& shape) {
  const ConfigTable config = ConfigTable::parse(text, origin);
  shape.family == Family::llama ? read_llama_config(config, shape)
                                : read_gpt2_config(config, shape);
}

std::string llama_config_of(const ModelShape& shape) {
  const RotarySettings& rotary = shape.rotary;
  return Json{{"model_type", "llama"},
              {"num_attention_heads", shape.heads},
              {"num_key_value_heads", shape.kv_heads},
              {"head_dim", shape.head_width},
              {"max_position_embeddings", std::max<std::int64_t>(shape.positions, 2048)},
              {"rms_norm_eps", shape.norm_epsilon},
              {"rope_parameters",
               {{"rope_type", rotary.factor == 1 ? "default" : "llama3"},
                {"rope_theta", rotary.theta},
                {"factor", rotary.factor},
                {"low_freq_factor", rotary.low_frequency_factor},
                {"high_freq_factor", rotary.high_frequency_factor},
                {"original_max_position_embeddings", rotary.original_context}}}}
      .dump();
}

std::vector<std::filesystem::path> shards_in(const std::filesystem::path& index) {
  const ConfigTable table = ConfigTable::parse(read_text_file(index, 16 << 20), index.string());
  const Json map = table.value("weight_map");
  if (!map.is_object() || map.empty()) table.fail("has no weight_map");
  std::set<std::filesystem::path> shards;
  for (const auto& [tensor, file] : map.items()) {
    const std::filesystem::path name = file.is_string() ? file.get<std::string>() : "";
    if (name.empty() || name != name.filename())
      table.fail(fmt::format("the shard of '{:.100}' must be a file in the same folder", tensor));
    shards.insert(index.parent_path() / name);
  }
  return {shards.begin(), shards.end()};
}

}  // namespace ringfault
