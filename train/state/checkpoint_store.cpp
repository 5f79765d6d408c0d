#include "ringfault/train/state/checkpoint_store.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/train/state/checkpoint_file.hpp"

namespace ringfault {
namespace {

constexpr std::string_view kCheckpointPrefix = "step-";
constexpr std::string_view kCheckpointSuffix = ".safetensors";
constexpr const char* kInterimWeights = "recovery.weights";

void copy_contents(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::error_code error;
  std::filesystem::copy_file(from, to, std::filesystem::copy_options::overwrite_existing, error);
  if (error)
    throw RunError(
        fmt::format("{}: cannot copy to {}: {}", from.string(), to.string(), error.message()));
}

}  // namespace

bool CheckpointConfig::is_checkpoint_name(const std::string& name) {
  const std::size_t digits_end = name.find_first_not_of("0123456789", kCheckpointPrefix.size());
  return name.starts_with(kCheckpointPrefix) && name.ends_with(kCheckpointSuffix) &&
         digits_end == name.size() - kCheckpointSuffix.size();
}

std::filesystem::path CheckpointConfig::path_of(Step checkpoint) const {
  return *folder / fmt::format("{}{:08}{}", kCheckpointPrefix, checkpoint, kCheckpointSuffix);
}

std::filesystem::path CheckpointConfig::interim_path() const {
  return *folder / "recovery.state";
}

CheckpointStore::CheckpointStore(const CheckpointConfig& config, IfExists if_exists)
    : config_(config) {
  if (!config.folder) return;
  try {
    prepare_folder(*config.folder, if_exists);
  } catch (const std::filesystem::filesystem_error& error) {
    throw InputError(fmt::format("{}: cannot use {}: {}", config.origin, config.folder->string(),
                                 error.code().message()));
  }
}

void CheckpointStore::prepare_folder(const std::filesystem::path& folder, IfExists if_exists) {
  std::filesystem::create_directories(folder);
  if (access(folder.c_str(), W_OK) != 0)
    throw InputError(fmt::format("{}: {}", config_.origin, system_failure(folder, "write")));
  lock_ = File::lock_folder(folder);
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const std::size_t partial = name.find(".partial-");
    if (!CheckpointConfig::is_checkpoint_name(name.substr(0, partial))) continue;
    if (partial != std::string::npos || if_exists == IfExists::remove) {
      std::filesystem::remove(entry.path());
    } else if (if_exists == IfExists::refuse) {
      throw InputError(
          fmt::format("{}: {} already holds checkpoints; pass --resume to go on from them, or "
                      "--force to replace them",
                      config_.origin, folder.string()));
    } else if (const Step step = std::strtoll(&name[kCheckpointPrefix.size()], nullptr, 10);
               config_.path_of(step).filename() == name) {
      found_.push_back(step);
    }
  }
  std::ranges::sort(found_);
  OutputFile::remove_leftovers(config_.interim_path());
  OutputFile::remove_leftovers(folder / kInterimWeights);
  if (if_exists != IfExists::keep) put_interim("");
}

void CheckpointStore::put(Step step, FunctionRef<void(const File&)> write) {
  if (!config_.folder) {
    File file = File::anonymous();
    write(file);
    nameless_.insert_or_assign(step, std::move(file));
    return;
  }
  OutputFile output(config_.path_of(step), Overwrite::allow);
  write(output.file());
  output.commit();
}

File CheckpointStore::open(Step step) const {
  if (!config_.folder) return nameless_.at(step).duplicate(fmt::format("checkpoint {}", step));
  try {
    return File::open(config_.path_of(step));
  } catch (const InputError& error) {
    std::error_code unknown;
    const bool gone = std::filesystem::symlink_status(config_.path_of(step), unknown).type() ==
                      std::filesystem::file_type::not_found;
    if (gone) throw DamagedFile(error.what());
    throw RunError(error.what());
  }
}

// The file starts with the fingerprint of the rest.
std::string CheckpointStore::interim() const {
  if (!std::filesystem::exists(config_.interim_path())) return "";
  const File file = File::open(config_.interim_path());
  std::string bytes(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  const std::string mark = bytes.substr(0, hex(0).size());
  bytes.erase(0, mark.size());
  if (mark == hex(fingerprint::of(std::as_bytes(std::span(bytes))))) return bytes;
  throw RunError(file.name() +
                 ": is damaged, and held an alarm. Without it the run may go on from a corrupted "
                 "checkpoint; remove it to do so");
}

void CheckpointStore::put_interim(const std::string& bytes) {
  if (bytes.empty()) {
    std::filesystem::remove(config_.interim_path());
    std::filesystem::remove(*config_.folder / kInterimWeights);
    return;
  }
  const std::string marked = hex(fingerprint::of(std::as_bytes(std::span(bytes)))) + bytes;
  OutputFile output(config_.interim_path(), Overwrite::allow);
  output.file().write(0, std::as_bytes(std::span(marked)));
  output.commit();
}

void CheckpointStore::put_interim_weights(const File& weights) {
  OutputFile output(*config_.folder / kInterimWeights, Overwrite::allow);
  copy_contents(weights.name(), output.partial_path());
  output.commit();
}

void CheckpointStore::copy_interim_weights(const File& target) const {
  copy_contents(*config_.folder / kInterimWeights, target.name());
}

void CheckpointStore::remove(Step step) {
  if (config_.folder) std::filesystem::remove(config_.path_of(step));
  nameless_.erase(step);
}

void CheckpointStore::set_aside(Step step) {
  std::error_code already_gone;
  if (config_.folder)
    std::filesystem::rename(config_.path_of(step), config_.path_of(step) += ".damaged",
                            already_gone);
  nameless_.erase(step);
}

}  // namespace ringfault
