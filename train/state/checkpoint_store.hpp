#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ringfault/core/output_file.hpp"
#include "ringfault/train/training_config.hpp"

namespace ringfault {

// What to do about the checkpoints that an earlier run left in the folder.
enum class IfExists : std::uint8_t { refuse, remove, keep };

// Where the leading process keeps checkpoints: in the plan's folder, or else in nameless temporary
// files, so that memory does not grow with them either way.
class CheckpointStore {
 public:
  CheckpointStore(const CheckpointConfig& config, IfExists if_exists);

  // Those that were kept, in order.
  const std::vector<Step>& found() const { return found_; }

  // The checkpoint appears whole or not at all.
  void put(Step step, FunctionRef<void(const File&)> write);
  // Throws DamagedFile if it is gone, and RunError if the storage fails.
  File open(Step step) const;
  void remove(Step step);
  // Out of the run's way, but there for whoever looks into the damage.
  void set_aside(Step step);

  // Empty if there is none, and putting that removes it.
  std::string interim() const;
  void put_interim(const std::string& bytes);
  // Removing the interim state removes these weights too.
  void put_interim_weights(const File& weights);
  void copy_interim_weights(const File& target) const;

 private:
  void prepare_folder(const std::filesystem::path& folder, IfExists if_exists);

  const CheckpointConfig& config_;
  std::optional<File> lock_;
  std::vector<Step> found_;
  std::map<Step, File> nameless_;
};

}  // namespace ringfault
