#include "ringfault/cli/verdict.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ringfault/cli/lines.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault::cli {
namespace {

std::string why_never_fired(const Fault& fault, const RunResult& result) {
  const Step start = fault.trigger.start();
  Step furthest = 0;
  bool replaced_first = false;
  for (const Rollback& rollback : result.recoveries) {
    furthest = std::max(furthest, rollback.step);
    const bool replaced =
        std::count(rollback.nodes.begin(), rollback.nodes.end(), fault.gpu.node) > 0;
    replaced_first =
        replaced_first || (replaced && fault.scope == Scope::hardware && furthest < start);
  }
  if (start > std::max({furthest, result.steps, result.stop ? result.stop->step : 0})) {
    return fmt::format("the run ended before its step, {}", start);
  }
  if (fault.target.site == Site::checkpoint && !fault.trigger.is_intermittent())
    return "no checkpoint was written from its step on";
  if (replaced_first) return "its node was replaced first";
  return fault.trigger.is_intermittent() ? "no draw chose it"
                                         : "an alarm ended the step before its site was reached";
}

std::string account_of(const Fault& fault, const FaultTally& tally, const RunResult& result) {
  if (tally.firings == 0) return "never fired: " + why_never_fired(fault, result);
  if (fault.link && fault.link->errors) {
    return fmt::format("{} in {} on the link from rank {}: {}", counted(tally.changed, "wrong bit"),
                       counted(tally.firings, "step"), fault.rank,
                       fault.link->errors->description());
  }
  const std::string fired = tally.firings == 1 ? "once" : counted(tally.firings, "time");
  if (tally.changed == 0) return fmt::format("fired {} and changed nothing", fired);
  return fmt::format("fired {} and changed {}", fired, counted(tally.changed, "value"));
}

std::string alarm_counts(const RunPlan& plan, const RunResult& result) {
  std::vector<std::string> parts;
  for (const CheckPlan& check : plan.checks) {
    const auto count = std::count_if(result.alarms.begin(), result.alarms.end(),
                                     [&](const Alarm& alarm) { return alarm.check == check.name; });
    if (count > 0) parts.push_back(fmt::format("{} from {}", with_commas(count), check.name));
  }
  return parts.empty() ? "none" : listed(parts);
}

std::string explain_damage(const RunResult& result) {
  const FinalState& state = result.final_state;
  if (result.stop) return fmt::format("the run stopped at step {}", result.stop->step);
  if (!state.finite) return "the weights, or their held-out loss, are not finite";
  if (!result.fault_free) return "no value was corrupted, so this is the fault-free run";
  if (result.damage == Damage::none) {
    const bool whole = state.optimizer_fingerprint == result.fault_free->optimizer_fingerprint;
    return fmt::format("the weights are bit for bit those of the fault-free run{}",
                       whole ? "" : ", but the optimizer's state is not");
  }
  const double reference = result.fault_free->held_out_loss;
  return fmt::format(
      "other bits than the fault-free run; held-out loss {:.5f} against {:.5f} ({:+.3f}%)",
      state.held_out_loss, reference, 100 * (state.held_out_loss / reference - 1));
}

void print_training(const RunResult& result) {
  if (!result.first_loss || !result.final_loss || !result.seconds_per_step) return;
  print_line("training",
             fmt::format(
                 "loss {:.3f} to {:.3f} in {}{}, {} a step", *result.first_loss, *result.final_loss,
                 counted(result.steps, "step"),
                 result.skipped_steps > 0 ? fmt::format(" ({} skipped)", result.skipped_steps) : "",
                 format_duration(Duration(*result.seconds_per_step))));
}

}  // namespace

void print_verdict(const RunPlan& plan, const RunResult& result) {
  if (!result.injections.empty() || !result.alarms.empty()) fmt::print("\n");
  print_training(result);
  for (std::size_t i = 0; i < plan.faults.size(); ++i) {
    print_line(fmt::format("fault {}", i), account_of(plan.faults[i], result.tallies[i], result));
  }
  for (const Port& port : result.ports) print_port(port.rank, port.counters);
  print_line("alarms", alarm_counts(plan, result));
  print_line("weights",
             fmt::format("fingerprint {}{}", hex(result.final_state.fingerprint),
                         result.final_state.replicas_agree ? "" : "; the replicas differ"));
  print_line("verdict",
             fmt::format("damage {}: {}", name_of(result.damage), explain_damage(result)));
  if (!result.expectations.empty() && result.meets_expectations()) print_line("expect", "met");
}

}  // namespace ringfault::cli
