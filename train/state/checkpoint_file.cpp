#include "ringfault/train/state/checkpoint_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/train/state/model_config.hpp"

namespace ringfault {
namespace {

constexpr const char* kCheckpointVersion = "1";
constexpr const char* kRunStateName = "ringfault.run_state";
constexpr const char* kSealKey = "header_fingerprint";
// A whole number of words.
constexpr std::int64_t kFilePiece = 1 << 20;

int states_in(const TrainingConfig& config) {
  return 1 + static_cast<int>(config.optimizer.state_names().size());
}

std::int64_t state_bytes(const TrainingConfig& config) {
  return config.layout.parameter_count * std::int64_t{sizeof(float)};
}

// Covers what the states' fingerprint does not.
std::string seal_of(const safetensors::Header& header, const std::string& run_state) {
  std::set<std::string> lines;
  for (const auto& [key, value] : header.metadata) {
    if (key != kSealKey) lines.insert(fmt::format("{}={}", key, value));
  }
  for (const safetensors::Entry& entry : header.entries)
    lines.insert(fmt::format("{} {} {}", entry.name, entry.type, fmt::join(entry.dimensions, ",")));
  const std::string all = fmt::format("{}\n{}", fmt::join(lines, "\n"), run_state);
  return hex(fingerprint::of(std::as_bytes(std::span(all))));
}

void for_each_piece(const File& file, std::int64_t offset, std::int64_t bytes,
                    FunctionRef<void(std::int64_t first, std::span<const std::byte>)> visit) {
  std::vector<std::byte> piece;
  for (std::int64_t first = 0; first < bytes; first += kFilePiece) {
    piece.resize(std::min(kFilePiece, bytes - first));
    file.read(offset + first, piece);
    visit(first, piece);
  }
}

std::uint64_t fingerprint_in(const File& file, std::int64_t offset, std::int64_t bytes) {
  std::uint64_t sum = fingerprint::length_term(bytes);
  for_each_piece(file, offset, bytes, [&](std::int64_t first, std::span<const std::byte> piece) {
    sum += fingerprint::of_words(piece, first / 8);
  });
  return sum;
}

std::int64_t start_of_states(const safetensors::Header& header) {
  return std::ranges::min(header.entries, {}, &safetensors::Entry::offset).offset;
}

bool holds_states_of(const TrainingConfig& config, safetensors::Header header) {
  std::erase_if(header.entries, [](const auto& entry) { return entry.name == kRunStateName; });
  std::ranges::sort(header.entries, {}, &safetensors::Entry::offset);
  return header.metadata["optimizer"] == config.optimizer.name() &&
         std::ranges::equal(header.entries, header_of_states(config, states_in(config)).entries,
                            [](const auto& a, const auto& b) {
                              return a.name == b.name && a.type == b.type &&
                                     a.dimensions == b.dimensions;
                            });
}

}  // namespace

std::string stored_name(const TrainingConfig& config, int state, const Parameter& parameter) {
  if (state == 0) return parameter.name;
  return fmt::format("optimizer.{}.{}", config.optimizer.state_names()[state - 1], parameter.name);
}

safetensors::Header header_of_states(const TrainingConfig& config, int states) {
  safetensors::Header header{
      .metadata = {{"format", "pt"}, {"n_head", std::to_string(config.shape.heads)}}};
  if (config.shape.family == Family::llama)
    header.metadata[kLlamaConfigKey] = llama_config_of(config.shape);
  for (int state = 0; state < states; ++state) {
    for (const Parameter& parameter : config.layout.parameters) {
      header.entries.push_back(
          {.name = stored_name(config, state, parameter), .dimensions = parameter.dimensions});
    }
  }
  return header;
}

std::int64_t begin_checkpoint(const File& file, const TrainingConfig& config,
                              const CheckpointLabel& label) {
  safetensors::Header header = header_of_states(config, states_in(config));
  header.metadata.insert({{"ringfault_checkpoint", kCheckpointVersion},
                          {"step", std::to_string(label.step)},
                          {"optimizer", config.optimizer.name()},
                          {"updates", std::to_string(label.updates)},
                          {"fingerprint", label.fingerprint}});
  if (!label.run_state.empty())
    header.entries.push_back({kRunStateName, "U8", {std::ssize(label.run_state)}});
  const std::string seal = seal_of(header, label.run_state);
  header.metadata[kSealKey] = seal;
  const std::int64_t start = safetensors::write_header(file, header);
  file.write(start + states_in(config) * state_bytes(config),
             std::as_bytes(std::span(label.run_state)));
  return start;
}

CheckpointLabel read_label(const File& file, const safetensors::Header& header) {
  CheckpointLabel label;
  const auto stored = std::ranges::find(header.entries, kRunStateName, &safetensors::Entry::name);
  if (stored != header.entries.end()) {
    label.run_state.resize(file.size() - stored->offset);
    file.read(stored->offset, std::as_writable_bytes(std::span(label.run_state)));
  }
  const auto value_of = [&](const char* key) {
    return header.metadata.contains(key) ? header.metadata.at(key) : "";
  };
  // A checkpoint with neither is from before there was a run state.
  const bool sealed = header.metadata.contains(kSealKey) || stored != header.entries.end();
  if (header.entries.empty() || value_of("ringfault_checkpoint").empty() ||
      (sealed && value_of(kSealKey) != seal_of(header, label.run_state))) {
    throw DamagedFile(file.name() + ": its header or run state does not match its fingerprint");
  }
  if (value_of("ringfault_checkpoint") != kCheckpointVersion)
    throw InputError(file.name() + ": is a checkpoint of a later version of ringfault");
  label.step = std::strtoll(value_of("step").c_str(), nullptr, 10);
  label.updates = std::strtoll(value_of("updates").c_str(), nullptr, 10);
  label.fingerprint = value_of("fingerprint");
  return label;
}

CheckpointLabel verify_checkpoint(const File& file, const TrainingConfig& config, Step step) {
  safetensors::Header header;
  try {
    header = safetensors::read_header(file);
  } catch (const InputError& error) {
    throw DamagedFile(error.what());
  }
  CheckpointLabel label = read_label(file, header);
  if (!holds_states_of(config, header))
    throw InputError(file.name() + ": is a checkpoint of another model or optimizer");
  if (label.step != step)
    throw DamagedFile(fmt::format("{}: holds step {}, not {}", file.name(), label.step, step));
  std::uint64_t sum = 0;
  for (int state = 0; state < states_in(config); ++state) {
    const std::int64_t offset = start_of_states(header) + state * state_bytes(config);
    sum += fingerprint::word_term(fingerprint_in(file, offset, state_bytes(config)), state);
  }
  if (hex(sum) != label.fingerprint)
    throw DamagedFile(file.name() + ": its tensors do not match their fingerprint");
  return label;
}

void copy_checkpoint(const File& from, const File& to, const TrainingConfig& config,
                     const CheckpointLabel& label) {
  const std::int64_t start = begin_checkpoint(to, config, label);
  for_each_piece(from, start_of_states(safetensors::read_header(from)),
                 states_in(config) * state_bytes(config),
                 [&](std::int64_t first, std::span<const std::byte> piece) {
                   to.write(start + first, piece);
                 });
}

}  // namespace ringfault
