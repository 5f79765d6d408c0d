#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ringfault/detect/vote.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

struct Finding {
  // For programs: "nan", "inf", "nan+inf" or "mismatch".
  std::string kind;
  // For people.
  std::string evidence;
  // The tensors concerned, where the check can tell.
  std::vector<std::string> tensors;
  Blame blame;
};

struct Inspection {
  // The raw measure: higher is more suspect. A step records the highest of its stages.
  double score = 0;
  std::optional<Finding> finding;
};

// A check sees what a real job could see: the replicas, through the trainer. One that needs more
// than stages can also attach a Tap of its own.
class Check {
 public:
  Check() = default;
  Check(const Check&) = delete;
  Check& operator=(const Check&) = delete;
  virtual ~Check() = default;

  // Called at each stage of the steps in which the check is due. Empty at a stage that it ignores.
  virtual std::optional<Inspection> inspect(Stage stage, Step step) = 0;
};

using MakeCheck = std::function<std::unique_ptr<Check>(Trainer&)>;

// One entry of [checks].
struct CheckPlan {
  std::string name;
  Step every = 1;
  MakeCheck make;
};

}  // namespace ringfault
