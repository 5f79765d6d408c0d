#pragma once

#include <map>
#include <memory>

#include "ringfault/inject/firing_rule.hpp"
#include "ringfault/inject/target.hpp"
#include "ringfault/python/native/faults/model_unit.hpp"
#include "ringfault/python/native/faults/settings.hpp"

namespace ringfault::python {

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
  // At the site `unit`, `elements` is one run.
  void apply(Device& device, Tensor values, Elements elements, std::int64_t occasion);

  // Returns the start of a message about one of the fault's keys.
  std::string where(const std::string& key) const { return table_.where(key); }

  std::string tensor, kind;
  // The operations of a module that are struck, as the key `during` names them.
  std::vector<std::string> during;
  // If the model has no place for the fault, the message that says so. That is no error on a rank
  // that holds another stage of a pipeline, or a smaller shard.
  std::optional<std::string> misfit;
  // Only at the site `unit`.
  std::optional<ModelUnit> unit;
  // The fault's keys, as they were given or drawn.
  std::string description;
  // Reading it sets the members above, so it is declared after them.
  FaultSpec spec;
  FiringRule rule{spec, FiringRule::Processes::independent};

 private:
  FaultSpec read_spec(const Table& table, std::uint64_t seed, const ModelPlaces& places);
  void read_place(const Table& table, const FaultSpec& start,
                  const std::vector<ModelPlace>& places);

  std::shared_ptr<const Document> document_;
  Table table_;
  // By the type of the tensor, since a type has its own bits.
  std::map<DType, std::shared_ptr<const Corruption>> corruptions_;
};

}  // namespace ringfault::python
