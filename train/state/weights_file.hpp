#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "ringfault/train/model/layout.hpp"
#include "ringfault/train/state/safetensors.hpp"

namespace ringfault {

// A GPT-2 in safetensors, as Hugging Face or ringfault saves one. Problems are InputErrors.
class WeightsFile {
 public:
  struct Sizes {
    std::int64_t layers = 0, width = 0, vocabulary = 0, positions = 0;
    std::optional<std::int64_t> heads;
    // False if it has an output layer that differs from its token table.
    bool tied = true;
  };

  // `path` is the file, or a folder that holds model.safetensors.
  explicit WeightsFile(const std::filesystem::path& path);

  const std::string& name() const { return file_.name(); }
  const Sizes& sizes() const { return sizes_; }

  // That the file has every tensor of the layout, and no other that would change the model.
  void check_against(const Layout& layout) const;
  void read(const Parameter& parameter, std::int64_t first, std::span<float> values) const;

 private:
  const safetensors::Entry& entry(const std::string& tensor) const;
  void merge_tied_output();
  void read_sizes();
  void read_config(const std::filesystem::path& path);
  [[noreturn]] void fail(const std::string& cause) const;

  File file_;
  std::map<std::string, safetensors::Entry> entries_;
  Sizes sizes_;
};

}  // namespace ringfault
