#pragma once

#include <string>
#include <vector>

#include "ringfault/detect/scoring/finding.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// The names of the parameters for which concerned(by_rank) holds, where by_rank has each rank's
// measure(replica, parameter). This is slow, and meant for after an alarm.
template <class Measure, class Concerned>
std::vector<std::string> find_tensors(Trainer& trainer, const Measure& measure,
                                      const Concerned& concerned) {
  std::vector<std::string> names;
  std::vector<std::uint64_t> by_rank;
  for (const Parameter& parameter : trainer.config().layout.parameters) {
    trainer.gather(by_rank,
                   [&](Replica& replica, Rank /*rank*/) { return measure(replica, parameter); });
    if (concerned(by_rank)) names.push_back(parameter.name);
  }
  return names;
}

}  // namespace ringfault
