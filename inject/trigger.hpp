#pragma once

#include <optional>
#include <string>

#include "ringfault/core/random.hpp"
#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

// A fault's lifetime. An occasion is one chance for the fault to fire. The trigger counts occasions
// and not steps, so a rollback does not wind it back.
class Trigger {
 public:
  // Reads `lifetime` and `probability`.
  Trigger(const Table& fault, Step start, RandomStream random, const char* usual_lifetime = "once");
  // From step 1 on, and intermittent if the table has a `probability`.
  static Trigger lasting(const Table& table, RandomStream random);

  Step start() const { return start_; }
  bool is_intermittent() const { return lifetime_ == Lifetime::intermittent; }
  bool fires_once() const { return lifetime_ == Lifetime::once; }
  std::string description() const;
  // Replaces the stream that decides whether an intermittent fault fires.
  void draw_from(RandomStream random) { random_ = random; }

  // Once training has reached the start, a device stays bad at every step, earlier ones too.
  void reach(Step step) { state_.started = state_.started || step >= start_; }

  // Counts one occasion, and returns its number if the fault fires on it.
  std::optional<std::int64_t> next_occasion(Step step);
  // For a race: whether it fires in one of the executions that the latest occasion has. `gpu` and
  // `execution` tell those apart. A race that fires `once` strikes a rank's own work, and no audit.
  std::optional<std::int64_t> race_in(Step step, Rank gpu, std::int64_t execution,
                                      bool audit) const;
  // For a run that starts late: counts the occasions that went before.
  void skip(std::int64_t occasions) { state_.occasions += occasions; }
  // Records that the fault has fired, after which a `once` fault fires no more.
  void spend() { state_.spent = true; }

  // All that changes in a run.
  struct State {
    std::int64_t occasions = 0;
    bool started = false;
    bool spent = false;
    // Its device has left the job.
    bool retired = false;
  };
  State& state() { return state_; }
  const State& state() const { return state_; }

 private:
  enum class Lifetime : std::uint8_t { once, intermittent, permanent };

  Trigger(RandomStream random, Lifetime lifetime)
      : start_(1), random_(random), lifetime_(lifetime) {}

  Step start_;
  RandomStream random_;
  Lifetime lifetime_;
  double probability_ = 1;
  State state_;
};

}  // namespace ringfault
