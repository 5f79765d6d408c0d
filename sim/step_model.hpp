#pragma once

#include <span>
#include <vector>

#include "ringfault/sim/fast_engine.hpp"
#include "ringfault/sim/link_stalls.hpp"
#include "ringfault/sim/sim_config.hpp"

namespace ringfault::sim {

// One training step: the buckets' all-reduces in turn, each when its bucket is ready and the last
// has ended on every rank. Both engines get the same stalls, and differ only in timing a phase.
class StepModel {
 public:
  // What a step is expected to hold and to cost, as a mean over the run.
  struct Outlook {
    double timeouts = 0;
    // In the worst phase.
    double most_stalls = 0;
    Duration fast_effort{0}, simgrid_effort{0};
    // Before the first step.
    Duration simgrid_setup{0};
  };

  // `config` must outlive it. Until use() is called, times are the fast engine's.
  explicit StepModel(const SimConfig& config);

  // Why the fast engine cannot take the scenario; empty if it can.
  std::string obstacle() const;
  const Outlook& outlook() const { return outlook_; }
  void use(Engine engine);

  // Whether two steps can differ, checks aside.
  bool varies() const;
  Duration clean_step() const { return clean_step_; }
  // Of one all-reduce.
  std::int64_t ring_steps() const;
  // That a link has to send, in a step.
  double bytes_per_link() const;
  Duration time_of(const StepWork& work) const;

  // Without checks. `tallies` is by link.
  Duration run(Step step, std::span<link::LinkTally> tallies);
  // The same step if no link had stalled.
  Duration run_without_stalls(Step step) const;

 private:
  struct Crossing {
    int link, hop;
  };
  struct Timed {
    Phase phase;
    std::vector<Crossing> crossings;
    FastEngine fast;
    double clean_seconds;
    // Only for SimGrid.
    Flows flows;
  };
  // A phase's place in the step.
  struct Slot {
    int timed;
    double ready_at;
    Window window;
  };

  int add_phase(const Phase& phase, bool with_links);
  bool can_stall(const DegradedLink& link) const;
  void lay_out_clean_step();
  void look_ahead();
  void expect(const Timed& timed, double slots);
  // A busy step goes through its slots in several rounds.
  void draw_stalls(const Slot& slot, Step step, int round, std::span<link::LinkTally> tallies);

  const SimConfig& config_;
  Engine engine_ = Engine::fast;
  std::vector<Timed> timed_;
  std::vector<Slot> slots_;
  Duration clean_step_{0};
  Outlook outlook_;
  std::vector<Stall> stalls_;
};

}  // namespace ringfault::sim
