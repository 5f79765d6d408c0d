#include "ringfault/train/state/checkpoints.hpp"

#include "ringfault/train/state/state_file.hpp"

namespace ringfault {

Checkpoints::Checkpoints(const CheckpointConfig& config, Overwrite overwrite, bool leads)
    : config_(config) {
  if (leads)
    store_.emplace(config, overwrite == Overwrite::allow ? IfExists::remove : IfExists::refuse);
}

Checkpoints::Checkpoints(const CheckpointConfig& config, Transport& transport) : config_(config) {
  std::vector<Step> found;
  if (transport.leads()) found = store_.emplace(config, IfExists::keep).found();
  transport.broadcast_list(found, Transport::kLeader);
  saved_.insert(found.begin(), found.end());
}

void Checkpoints::save(Trainer& trainer, Step step) {
  save(trainer, step, [] { return std::string(); });
}

void Checkpoints::save(Trainer& trainer, Step step, FunctionRef<std::string()> run_state) {
  trainer.taps().wrap([&](Tap& tap, Tap::Next next) { tap.checkpoint(step, next); },
                      [&] { write(trainer, step, run_state(), trainer.taps()); });
}

void Checkpoints::write(Trainer& trainer, Step step, const std::string& run_state,
                        const TapChain& taps) {
  if (store_) {
    store_->put(step, [&](const File& file) {
      save_checkpoint(trainer, step, &file, run_state);
      for (Tap* tap : taps) tap->stored(step, file);
    });
  } else {
    save_checkpoint(trainer, step, nullptr);
  }
  saved_.insert(step);
}

// From the file and not from a device, which could spoil the one checkpoint that the run needs.
void Checkpoints::replace_run_state(Trainer& trainer, Step checkpoint,
                                    const std::string& run_state) {
  if (!store_) return;
  const File old = store_->open(checkpoint);
  CheckpointLabel label = verify_checkpoint(old, trainer.config(), checkpoint);
  label.run_state = run_state;
  store_->put(checkpoint,
              [&](const File& file) { copy_checkpoint(old, file, trainer.config(), label); });
}

void Checkpoints::prune(const std::vector<Step>& needed) {
  std::set<Step> pinned{0};
  for (const Step step : needed) pinned.insert(newest_at_or_before(step));
  std::vector<Step> old;
  std::int64_t newer = 0;
  for (auto step = saved_.rbegin(); step != saved_.rend(); ++step, ++newer) {
    if (newer >= config_.keep && !pinned.contains(*step)) old.push_back(*step);
  }
  for (const Step step : old) drop(step);
}

Step Checkpoints::newest_at_or_before(Step step) const {
  const auto later = saved_.upper_bound(step);
  return later == saved_.begin() ? 0 : *std::prev(later);
}

std::optional<CheckpointLabel> Checkpoints::verify(const Trainer& trainer, Step checkpoint) {
  CheckpointLabel label{checkpoint};
  std::string damage;
  try {
    if (store_) label = verify_checkpoint(store_->open(checkpoint), trainer.config(), checkpoint);
  } catch (const DamagedFile& error) {
    damage = error.what();
  }
  trainer.transport().broadcast_list(damage, Transport::kLeader);
  trainer.transport().broadcast_list(label.run_state, Transport::kLeader);
  if (damage.empty()) return label;
  if (store_) store_->set_aside(checkpoint);
  saved_.erase(checkpoint);
  damaged_.push_back({checkpoint, damage});
  return std::nullopt;
}

Step Checkpoints::load(Trainer& trainer, Step step) {
  for (Step checkpoint = newest_at_or_before(step); has(checkpoint);
       checkpoint = newest_at_or_before(step)) {
    if (!verify(trainer, checkpoint)) continue;
    const std::optional<File> file =
        store_ ? std::optional(store_->open(checkpoint)) : std::nullopt;
    load_checkpoint(trainer, file ? &*file : nullptr);
    return checkpoint;
  }
  trainer.start_over();
  write(trainer, 0, "", {});
  return 0;
}

// The newest goes first, so that a kill leaves a run that can go on from what is left.
Step Checkpoints::roll_back(Trainer& trainer, Step step) {
  const Step checkpoint = load(trainer, step);
  while (*saved_.rbegin() > checkpoint) drop(*saved_.rbegin());
  return checkpoint;
}

void Checkpoints::drop(Step step) {
  saved_.erase(step);
  if (held_) return held_->push_back(step);
  if (store_) store_->remove(step);
}

void Checkpoints::release_files() {
  for (const Step step : std::exchange(held_, std::nullopt).value_or(std::vector<Step>()))
    drop(step);
}

std::string Checkpoints::interim(Transport& transport) const {
  std::string run_state = store_ ? store_->interim() : "";
  transport.broadcast_list(run_state, Transport::kLeader);
  return run_state;
}

void Checkpoints::put_interim(const std::string& run_state) {
  if (store_) store_->put_interim(run_state);
}

}  // namespace ringfault
