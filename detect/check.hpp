#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ringfault/detect/catalog/check_definition.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// A check that reads a trainer itself, and so works only there. It sees what a real job could see:
// the replicas. One that needs more than the stages can also have a Tap of its own.
class Check {
 public:
  Check() = default;
  Check(const Check&) = delete;
  Check& operator=(const Check&) = delete;
  virtual ~Check() = default;

  virtual Tap* tap() { return nullptr; }
  // All that it remembers from one step to the next must be in here.
  virtual History* history() { return nullptr; }

  // At the start of every step.
  virtual void begin(Step /*step*/, bool /*due*/) {}
  // Called at each stage of the steps in which the check is due. Empty at a stage that it ignores.
  virtual std::optional<Inspection> inspect(Stage stage, Step step) = 0;
};

using MakeCheck = std::function<std::unique_ptr<Check>(Trainer&)>;

struct CheckRecipe {
  MakeCheck make;
  Limit limit;
};

// One entry of [checks] in a trainer.
struct CheckConfig : CheckSettings {
  // Empty for a check of the catalog, which has rules instead.
  MakeCheck make;
};

}  // namespace ringfault
