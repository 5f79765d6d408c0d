#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ringfault/detect/history.hpp"
#include "ringfault/detect/vote.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

struct Finding {
  // For programs: "nan", "inf", "nan+inf", "mismatch", "checksum", "spike", "bound" or "update".
  std::string kind;
  // For people.
  std::string evidence;
  // The tensors concerned, where the check can tell.
  std::vector<std::string> tensors;
  Blame blame;
  // A suspicion that the check then found to be no GPU's doing. Training goes on.
  bool cleared = false;
};

struct Inspection {
  // The raw measure: higher is more suspect. A step records the highest of its stages.
  double score = 0;
  std::optional<Finding> finding;
};

// A check sees what a real job could see: the replicas, through the trainer. One that needs more
// than stages can also have a Tap of its own.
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

// A check raises an alarm exactly when its score is above this.
struct Limit {
  // A healthy score is 0; or is at most 1, by a bound on rounding; or has a tail.
  enum class Kind : std::uint8_t { exact, bound, statistical };

  double threshold = 0;
  Kind kind = Kind::exact;
  // The scenario's name for it.
  std::string key = "threshold";
};

struct CheckRecipe {
  MakeCheck make;
  Limit limit;
};

// One entry of [checks].
struct CheckPlan {
  std::string name;
  Step every = 1;
  MakeCheck make;
  Limit limit;
};

}  // namespace ringfault
