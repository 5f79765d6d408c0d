#include "ringfault/sim/clean_step.hpp"

#include <fmt/format.h>

#include <utility>

#include "ringfault/sim/step_clock.hpp"
#include "ringfault/sim/timed_transfers.hpp"

namespace ringfault::sim {
namespace {

constexpr int kWithoutDataAxis = static_cast<int>(Transfer::Axis::data),
              kAllAxes = kWithoutDataAxis + 1;

class CleanSteps {
 public:
  CleanSteps(const Topology& topology, const std::vector<Transfer>& transfers, Workload& workload)
      : transfers_(transfers),
        seconds_(TimedTransfers(topology, transfers).clean_seconds()),
        workload_(workload) {}

  // With only the traffic of the first `axes` axes.
  StepClock clock(int axes) const {
    std::vector<double> seconds = seconds_;
    for (std::size_t index = 0; index < seconds.size(); ++index) {
      if (static_cast<int>(transfers_[index].axis) >= axes) seconds[index] = 0;
    }
    return {workload_, transfers_, std::move(seconds)};
  }

  // A step's time is convex and piecewise linear in the compute, so secants that start above the
  // answer come down on it in a few rounds.
  void meet(const Table& table, const char* key, int axes) {
    const Duration wanted = table.duration(key, "4s");
    if (const Duration least = time_at(0, axes); least >= wanted) {
      table.fail(key, fmt::format("is not above the {} that this job's traffic alone takes; check "
                                  "[network], [parallel] and the job's sizes",
                                  format_duration(least)));
    }
    double scale = wanted / time_at(1, 0), last_scale = 2 * scale;
    Duration last = time_at(last_scale, axes);
    for (int round = 0; round < 100; ++round) {
      const Duration time = time_at(scale, axes);
      if (time <= wanted * (1 + 1e-13) || time >= last) return;
      const double next = scale - (time - wanted) / (last - time) * (last_scale - scale);
      last_scale = std::exchange(scale, next);
      last = time;
    }
  }

 private:
  // Without a model, the scale is the compute time in seconds.
  Duration time_at(double scale, int axes) {
    if (workload_.model()) {
      workload_.set_compute_scale(scale);
    } else {
      workload_.set_compute_time(Duration(scale));
    }
    return clock(axes).clean_step();
  }

  const std::vector<Transfer>& transfers_;
  std::vector<double> seconds_;
  Workload& workload_;
};

CleanStep::Basis meet_given_time(const Table& root, CleanSteps& steps, bool has_model) {
  const Table sim = root.table("sim");
  if (sim.has("step_time")) {
    sim.forbid("compute_time", "cannot go with step_time, from which it follows");
    steps.meet(sim, "step_time", kAllAxes);
    return CleanStep::Basis::step_time;
  }
  if (Workload::is_described(root) && root.has_table("plan") &&
      root.table("plan").has("step_time")) {
    if (sim.has("compute_time")) sim.duration_or_zero("compute_time", "0s");
    steps.meet(root.table("plan"), "step_time", kAllAxes);
    return CleanStep::Basis::step_time;
  }
  const bool has_gpu = root.table("cluster").has("gpu");
  if (sim.has("compute_time") || (!has_model && !has_gpu)) {
    if (has_model) steps.meet(sim, "compute_time", kWithoutDataAxis);
    return CleanStep::Basis::compute_time;
  }
  constexpr const char* kWayOut =
      "must be given to estimate the compute time; or else give sim.step_time";
  if (!has_model) root.fail("model", kWayOut);
  if (!has_gpu) root.table("cluster").fail("gpu", kWayOut);
  return CleanStep::Basis::estimated;
}

}  // namespace

CleanStep CleanStep::settle(const Table& root, const Topology& topology,
                            const std::vector<Transfer>& transfers, Workload& workload,
                            std::vector<std::string>& notes) {
  CleanSteps steps(topology, transfers, workload);
  CleanStep step{.basis = meet_given_time(root, steps, workload.model().has_value())};
  const StepClock without_traffic = steps.clock(0);
  step.time = step.compute = without_traffic.clean_step();
  if (const Passes* passes = without_traffic.passes();
      workload.dims().pipeline > 1 && passes != nullptr)
    step.compute = Duration(passes->compute_seconds() +
                            workload.estimate().optimizer * workload.compute_scale());
  step.bubble = step.time - step.compute;
  for (int axis = 0; axis < kAllAxes; ++axis) {
    if (axis == kWithoutDataAxis) workload.set_compute_time(step.time);
    const Duration longer = steps.clock(axis + 1).clean_step();
    step.exposed.at(axis) = longer - std::exchange(step.time, longer);
  }
  const double scale = workload.compute_scale();
  if (root.table("cluster").has("gpu") && (scale > 2 || scale < 0.5)) {
    notes.push_back(
        fmt::format("the time that is given needs {:.2g} times the compute that was estimated; "
                    "see whether [model], [train] and [parallel] describe that job",
                    scale));
  }
  return step;
}

}  // namespace ringfault::sim
