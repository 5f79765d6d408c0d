#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "ringfault/core/text.hpp"
#include "ringfault/detect/vote/vote.hpp"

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
  // Where it was seen, if nobody is blamed because nothing tells a GPU from its data.
  std::vector<Rank> seen_on;
};

// Whether two findings of one check can have one cause, as far as their tensors tell.
inline bool have_one_symptom(const Finding& one, const Finding& other) {
  return one.tensors.empty() || other.tensors.empty() ||
         std::ranges::find_first_of(one.tensors, other.tensors) != one.tensors.end();
}

struct Inspection {
  // The raw measure: higher is more suspect. A step records the highest of its stages.
  double score = 0;
  std::optional<Finding> finding;
};

inline std::string name_tensors(const std::vector<std::string>& names) {
  return names.size() <= 2 ? listed(names) : counted(std::ssize(names), "tensor");
}

}  // namespace ringfault
