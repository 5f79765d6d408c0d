#pragma once

#include "ringfault/sim/simulation.hpp"
#include "support/runs.hpp"

namespace ringfault::test {

// An empty scenario with these `--set` changes, and then these.
inline sim::SimConfig sim_config(const Changes& changes, const Changes& more = {}) {
  Document document = Document::parse("");
  for (const Changes* list : {&changes, &more}) {
    for (const std::string& change : *list) document.set(change);
  }
  return sim::SimConfig::read(document);
}

inline sim::SimResult simulate(const Changes& changes, const Changes& more = {}) {
  const sim::SimConfig config = sim_config(changes, more);
  return sim::Simulation(config, false).run();
}

inline double slowdown_of(const sim::SimResult& result) {
  return result.slowdown_at(result.mean_step.count());
}

}  // namespace ringfault::test
