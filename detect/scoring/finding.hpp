#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ringfault/core/text.hpp"
#include "ringfault/detect/scoring/vote.hpp"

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

// A check raises an alarm exactly when its score is above this.
struct Limit {
  // A healthy score is 0; or is at most 1, by a bound on rounding; or has a tail.
  enum class Kind : std::uint8_t { exact, bound, statistical };

  double threshold = 0;
  Kind kind = Kind::exact;
  // The scenario's name for it.
  std::string key = "threshold";
};

inline std::string name_tensors(const std::vector<std::string>& names) {
  return names.size() <= 2 ? listed(names) : counted(std::ssize(names), "tensor");
}

}  // namespace ringfault
