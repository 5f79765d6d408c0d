#include "ringfault/train/state/state_file.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/kernels/fingerprint.hpp"
#include "ringfault/train/state/safetensors.hpp"

namespace ringfault {
namespace {

constexpr const char* kCheckpointVersion = "1";

std::string stored_name(const TrainingPlan& plan, int state, const Parameter& parameter) {
  if (state == Replica::kWeights) return parameter.name;
  return fmt::format("optimizer.{}.{}", plan.optimizer.state_names()[state - 1], parameter.name);
}

// Not derived from the bytes written, so that it also catches damage on the way to the disk.
struct LiveState {
  std::uint64_t fingerprint = 0;
  std::int64_t updates = 0;
};

LiveState live_state(Trainer& trainer) {
  std::vector<LiveState> by_rank(trainer.placement().ranks());
  trainer.gather(by_rank, [](Replica& replica, Rank rank) {
    LiveState live{.updates = replica.updates};
    for (std::size_t state = 0; rank == 0 && state < replica.states.size(); ++state) {
      live.fingerprint += fingerprint::word_term(replica.fingerprint(replica.states[state]),
                                                 static_cast<std::int64_t>(state));
    }
    return live;
  });
  return by_rank.front();
}

void save(Trainer& trainer, int states, std::map<std::string, std::string> metadata,
          const File* file) {
  const TrainingPlan& plan = trainer.plan();
  safetensors::Header header{.metadata = std::move(metadata)};
  header.metadata["format"] = "pt";
  header.metadata["n_head"] = std::to_string(plan.layout.shape.heads);
  for (int state = 0; state < states; ++state) {
    for (const Parameter& parameter : plan.layout.parameters) {
      header.entries.push_back(
          {.name = stored_name(plan, state, parameter), .dimensions = parameter.dimensions});
    }
  }
  std::int64_t offset = file != nullptr ? safetensors::write_header(*file, header) : 0;
  for (int state = 0; state < states; ++state) {
    trainer.export_state(state, [&](std::span<const float> values) {
      file->write(offset, std::as_bytes(values));
      offset += static_cast<std::int64_t>(values.size_bytes());
    });
  }
}

int state_count(const Trainer& trainer) {
  return 1 + static_cast<int>(trainer.plan().optimizer.state_names().size());
}

}  // namespace

void save_weights(Trainer& trainer, const File* file) {
  save(trainer, 1, {}, file);
}

void save_checkpoint(Trainer& trainer, Step step, const File* file) {
  const LiveState live = live_state(trainer);
  save(trainer, state_count(trainer),
       {{"ringfault_checkpoint", kCheckpointVersion},
        {"step", std::to_string(step)},
        {"optimizer", trainer.plan().optimizer.name()},
        {"updates", std::to_string(live.updates)},
        {"fingerprint", hex(live.fingerprint)}},
       file);
}

bool state_is_finite(Trainer& trainer) {
  std::vector<std::int64_t> nonfinite;
  trainer.gather(nonfinite, [](Replica& replica, Rank rank) {
    std::int64_t count = 0;
    for (const Tensor state : replica.states)
      count += rank == 0 ? replica.summarize(state).nonfinite() : 0;
    return count;
  });
  return nonfinite.front() == 0;
}

void load_checkpoint(Trainer& trainer, const File* file) {
  safetensors::Header header;
  try {
    if (file != nullptr) header = safetensors::read_header(*file);
  } catch (const InputError& error) {
    throw RunError(error.what());
  }
  std::map<std::string, safetensors::Entry> entries;
  for (const safetensors::Entry& entry : header.entries) entries[entry.name] = entry;
  const auto damaged = [&] { return RunError(file->name() + ": the checkpoint is damaged"); };

  for (int state = 0; state < state_count(trainer); ++state) {
    trainer.import_state(
        state, [&](const Parameter& parameter, std::int64_t first, std::span<float> values) {
          const safetensors::Entry& entry = entries[stored_name(trainer.plan(), state, parameter)];
          if (entry.dimensions != parameter.dimensions || entry.type != "F32") throw damaged();
          safetensors::read_floats(*file, entry, first, values);
        });
  }
  std::int64_t updates = std::strtoll(header.metadata["updates"].c_str(), nullptr, 10);
  trainer.transport().broadcast(std::as_writable_bytes(std::span(&updates, 1)), Transport::kLeader);
  trainer.for_each_replica([&](Replica& replica, Rank) { replica.updates = updates; });
  const std::string loaded = hex(live_state(trainer).fingerprint);
  if (file != nullptr && loaded != header.metadata["fingerprint"]) throw damaged();
}

}  // namespace ringfault
