#include "ringfault/train/state/state_file.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/train/state/checkpoint_file.hpp"

namespace ringfault {
namespace {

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

void write_states(Trainer& trainer, int states, const File* file, std::int64_t offset) {
  for (int state = 0; state < states; ++state) {
    trainer.export_state(state, [&](std::span<const float> values) {
      file->write(offset, std::as_bytes(values));
      offset += static_cast<std::int64_t>(values.size_bytes());
    });
  }
}

int state_count(const Trainer& trainer) {
  return 1 + static_cast<int>(trainer.config().optimizer.state_names().size());
}

}  // namespace

void save_weights(Trainer& trainer, const File* file) {
  const auto header = header_of_states(trainer.config(), 1);
  write_states(trainer, 1, file, file != nullptr ? safetensors::write_header(*file, header) : 0);
}

void save_checkpoint(Trainer& trainer, Step step, const File* file, const std::string& run_state) {
  const LiveState live = live_state(trainer);
  const CheckpointLabel label{step, live.updates, hex(live.fingerprint), run_state};
  write_states(trainer, state_count(trainer), file,
               file != nullptr ? begin_checkpoint(*file, trainer.config(), label) : 0);
}

std::uint64_t checkpoint_fingerprint(Trainer& trainer) {
  return live_state(trainer).fingerprint;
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
  CheckpointLabel label = file != nullptr ? read_label(*file, header) : CheckpointLabel();
  std::map<std::string, safetensors::Entry> entries;
  for (const safetensors::Entry& entry : header.entries) entries[entry.name] = entry;
  const auto damaged = [&] { return RunError(file->name() + ": the checkpoint is damaged"); };

  for (int state = 0; state < state_count(trainer); ++state) {
    trainer.import_state(state, [&](const Parameter& parameter, std::int64_t first,
                                    std::span<float> values) {
      const safetensors::Entry& entry = entries[stored_name(trainer.config(), state, parameter)];
      if (entry.dimensions != parameter.dimensions || entry.type != "F32") throw damaged();
      safetensors::read_floats(*file, entry, first, values);
    });
  }
  std::int64_t& updates = label.updates;
  trainer.transport().broadcast(std::as_writable_bytes(std::span(&updates, 1)), Transport::kLeader);
  trainer.for_each_replica([&](Replica& replica, Rank) { replica.updates = updates; });
  std::string& expected = label.fingerprint;
  trainer.transport().broadcast_list(expected, Transport::kLeader);
  if (hex(live_state(trainer).fingerprint) == expected) return;
  throw DamagedInDevice(fmt::format("{}: does not match its fingerprint once it is on node {}",
                                    file != nullptr ? file->name() : "the checkpoint",
                                    trainer.placement().node_of(0)));
}

}  // namespace ringfault
