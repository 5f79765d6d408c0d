#pragma once

#include <map>
#include <memory>

#include "ringfault/inject/fault.hpp"
#include "ringfault/python/native/faults/settings.hpp"

namespace ringfault::python {

// A parameter or a module.
struct ModelPlace {
  std::string name;
  // 0 for a module, whose sizes show only when it runs.
  std::int64_t count = 0;
  // Whether a fault that names no tensor may land here.
  bool usual = true;
};

// By the name of the site.
using ModelPlaces = std::map<std::string, std::vector<ModelPlace>>;

// One entry of [[faults]], in a model that is not ours.
class ModelFault {
 public:
  static std::vector<ModelFault> read_all(const Settings& settings, const ModelPlaces& places);

  // Its elements and its state, in a tensor of this size. One size always gives the same.
  Target aim(std::int64_t count, const std::vector<std::string>& states) const;
  void apply(Device& device, Tensor values, Elements elements, std::int64_t occasion) const;

  // Starts a message about one of its keys.
  std::string where(const std::string& key) const;

  Site site;
  std::int64_t rank;
  Trigger trigger;
  Scope scope;
  // A race that names no rank is in the work of all.
  bool in_every_rank;
  std::string tensor, kind, lifetime;
  // Its keys, as they were given or drawn.
  std::string description;
  std::int64_t log_limit = 0;

 private:
  ModelFault(const Table& table, std::uint64_t seed, std::shared_ptr<const Settings> settings,
             std::size_t entry);

  Table table_in(Document& document) const;
  void choose_tensor(const Table& table, const std::vector<ModelPlace>& places);
  Target aim(const Table& table, const std::vector<ModelPlace>& places,
             const std::vector<std::string>& states) const;
  RandomStream stream(const Table& table, Purpose purpose) const;

  std::uint64_t seed_;
  std::shared_ptr<const Settings> settings_;
  std::size_t entry_;
};

}  // namespace ringfault::python
