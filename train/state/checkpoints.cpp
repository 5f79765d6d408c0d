#include "ringfault/train/state/checkpoints.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <set>

#include "ringfault/train/state/state_file.hpp"

namespace ringfault {
namespace {

constexpr std::string_view kCheckpointPrefix = "step-";
constexpr std::string_view kCheckpointSuffix = ".safetensors";

}  // namespace

bool CheckpointPlan::is_checkpoint_name(const std::string& name) {
  const std::size_t digits_end = name.find_first_not_of("0123456789", kCheckpointPrefix.size());
  return name.starts_with(kCheckpointPrefix) && name.ends_with(kCheckpointSuffix) &&
         digits_end == name.size() - kCheckpointSuffix.size();
}

Checkpoints::Checkpoints(const CheckpointPlan& plan, Overwrite overwrite, bool leads)
    : plan_(plan), leads_(leads) {
  if (!plan.folder || !leads) return;
  try {
    prepare_folder(overwrite);
  } catch (const std::filesystem::filesystem_error& error) {
    throw InputError(fmt::format("{}: cannot use {}: {}", plan.origin, plan.folder->string(),
                                 error.code().message()));
  }
}

void Checkpoints::prepare_folder(Overwrite overwrite) const {
  std::filesystem::create_directories(*plan_.folder);
  if (access(plan_.folder->c_str(), W_OK) != 0) {
    throw InputError(fmt::format("{}: {}", plan_.origin, system_failure(*plan_.folder, "write")));
  }
  for (const auto& entry : std::filesystem::directory_iterator(*plan_.folder)) {
    if (!CheckpointPlan::is_checkpoint_name(entry.path().filename())) continue;
    if (overwrite == Overwrite::refuse) {
      throw InputError(fmt::format("{}: {} already holds checkpoints; pass --force to replace them",
                                   plan_.origin, plan_.folder->string()));
    }
    std::filesystem::remove(entry.path());
  }
}

std::filesystem::path CheckpointPlan::path_of(Step checkpoint) const {
  return *folder / fmt::format("{}{:08}{}", kCheckpointPrefix, checkpoint, kCheckpointSuffix);
}

void Checkpoints::save(Trainer& trainer, Step step) {
  trainer.taps().wrap([&](Tap& tap, Tap::Next next) { tap.checkpoint(step, next); },
                      [&] { write(trainer, step); });
}

void Checkpoints::write(Trainer& trainer, Step step) {
  std::optional<File> nameless;
  if (!leads_) {
    save_checkpoint(trainer, step, nullptr);
  } else if (plan_.folder) {
    OutputFile output(plan_.path_of(step), Overwrite::allow);
    save_checkpoint(trainer, step, &output.file());
    output.commit();
  } else {
    nameless = File::anonymous();
    save_checkpoint(trainer, step, &*nameless);
  }
  saved_[step] = std::move(nameless);
}

void Checkpoints::prune(const std::vector<Step>& needed) {
  std::set<Step> pinned{0};
  for (const Step step : needed) pinned.insert(newest_at_or_before(step));
  std::vector<Step> old;
  std::int64_t newer = 0;
  for (auto entry = saved_.rbegin(); entry != saved_.rend(); ++entry, ++newer) {
    if (newer >= plan_.keep && !pinned.contains(entry->first)) {
      old.push_back(entry->first);
    }
  }
  for (const Step step : old) drop(step);
}

Step Checkpoints::newest_at_or_before(Step step) const {
  invariant(step >= 0 && saved_.contains(0), "checkpoint 0 always exists");
  return std::prev(saved_.upper_bound(step))->first;
}

void Checkpoints::roll_back(Trainer& trainer, Step checkpoint) {
  std::optional<File>& nameless = saved_.at(checkpoint);
  if (leads_ && plan_.folder) {
    std::optional<File> file;
    try {
      file = File::open(plan_.path_of(checkpoint));
    } catch (const InputError& error) {
      throw RunError(error.what());
    }
    load_checkpoint(trainer, &*file);
  } else {
    load_checkpoint(trainer, nameless ? &*nameless : nullptr);
  }
  while (saved_.rbegin()->first > checkpoint) drop(saved_.rbegin()->first);
}

void Checkpoints::drop(Step step) {
  if (leads_ && plan_.folder) std::filesystem::remove(plan_.path_of(step));
  saved_.erase(step);
}

}  // namespace ringfault
