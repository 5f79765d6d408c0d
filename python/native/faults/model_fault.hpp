#pragma once

#include <map>
#include <memory>

#include "ringfault/inject/firing_rule.hpp"
#include "ringfault/inject/target.hpp"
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

// One entry of [[faults]], in a PyTorch model. The size and the type of its tensor may show only
// when the fault fires, so it keeps its table of the parsed scenario.
class ModelFault {
 public:
  static std::vector<std::unique_ptr<ModelFault>> read_all(const Settings& settings,
                                                           const ModelPlaces& places);

  // `table` lies in `document`.
  ModelFault(std::shared_ptr<const Document> document, Table table, std::uint64_t seed,
             const ModelPlaces& places);
  ModelFault(const ModelFault&) = delete;
  ModelFault& operator=(const ModelFault&) = delete;

  // Chooses the elements and the optimizer's state, in a tensor of `count` elements. The same
  // arguments always give the same choice.
  Target aim(std::int64_t count, const std::vector<std::string>& states) const;
  void apply(Device& device, Tensor values, Elements elements, std::int64_t occasion);

  // Returns the start of a message about one of the fault's keys.
  std::string where(const std::string& key) const { return table_.where(key); }

  std::string tensor, kind;
  // The fault's keys, as they were given or drawn.
  std::string description;
  // Reading it sets `tensor` and `kind`, so it is declared after them.
  FaultSpec spec;
  FiringRule rule{spec, FiringRule::Processes::independent};

 private:
  std::shared_ptr<const Document> document_;
  Table table_;
  // By the type of the tensor, since a type has its own bits.
  std::map<DType, std::shared_ptr<const Corruption>> corruptions_;
};

}  // namespace ringfault::python
