#include "ringfault/cli/print/verdict.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ringfault/cli/print/fault_words.hpp"
#include "ringfault/cli/print/lines.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/units.hpp"
#include "ringfault/run/run.hpp"

namespace ringfault::cli {
namespace {

std::string why_never_fired(const Fault& fault, const RunResult& result) {
  if (fault.strikes_nothing()) return "no tensor or bucket that it names is larger than `above`";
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

// A delay, for one, has no value to change.
bool changed_nothing(const Fault& fault, const FaultTally& tally) {
  const bool has_values =
      !fault.defect || fault.defect->has_targets() || *fault.defect->quantity() != '\0';
  return has_values && tally.changed == 0;
}

std::string account_of(const Fault& fault, const FaultTally& tally, const RunResult& result) {
  if (tally.firings == 0) return "never fired: " + why_never_fired(fault, result);
  if (fault.link && fault.link->errors) {
    return fmt::format("{} in {} on the link from rank {}: {}", counted(tally.changed, "wrong bit"),
                       counted(tally.firings, "step"), fault.rank,
                       fault.link->errors->description());
  }
  const std::string fired = tally.firings == 1 ? "once" : counted(tally.firings, "time");
  if (changed_nothing(fault, tally)) return fmt::format("fired {} and changed nothing", fired);
  if (fault.defect && !fault.defect->has_targets()) return "fired " + fired;
  return fmt::format("fired {} and changed {}", fired, counted(tally.changed, "value"));
}

std::string alarm_counts(const RunConfig& config, const RunResult& result) {
  std::vector<std::string> parts;
  for (const CheckConfig& check : config.checks) {
    const auto count = std::count_if(result.alarms.begin(), result.alarms.end(),
                                     [&](const Alarm& alarm) { return alarm.check == check.name; });
    if (count > 0) parts.push_back(fmt::format("{} from {}", with_commas(count), check.name));
  }
  if (!result.alarms.empty() && result.alarms.back().check == TeardownConfig::kCheck)
    parts.emplace_back("1 from teardown");
  return parts.empty() ? "none" : listed(parts);
}

std::string explain_damage(const RunConfig& config, const RunResult& result) {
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
  const double excess = 100 * (state.held_out_loss / reference - 1);
  const bool vast = state.held_out_loss >= 1e6;
  const bool is_noise = result.damage == Damage::benign && excess > 100 * config.damage_tolerance;
  return fmt::format("other bits than the fault-free run; held-out loss {} against {:.5f} ({}%){}",
                     vast ? fmt::format("{:.3g}", state.held_out_loss)
                          : fmt::format("{:.5f}", state.held_out_loss),
                     reference,
                     vast ? fmt::format("{:+.3g}", excess) : fmt::format("{:+.3f}", excess),
                     is_noise ? ", which rounding alone can cause in this run" : "");
}

void print_training(const RunResult& result) {
  if (!result.first_loss || !result.final_loss || !result.seconds_per_step) return;
  const std::string of_all =
      result.steps_run > result.steps ? fmt::format(" of the {} that ran", result.steps_run) : "";
  const std::string skipped =
      result.skipped_steps > 0 ? fmt::format(" ({}{} skipped)", result.skipped_steps, of_all) : "";
  print_line("training", fmt::format("loss {:.3f} to {:.3f} in {}{}, {} a step", *result.first_loss,
                                     *result.final_loss, counted(result.steps, "step"), skipped,
                                     format_duration(Duration(*result.seconds_per_step))));
}

// The ranks of one entry of [[faults]] are told of together.
void for_each_entry(const RunConfig& config, const RunResult& result,
                    FunctionRef<void(const Fault&, int ranks, const FaultTally&)> tell) {
  for (int first = 0; first < std::ssize(config.faults);) {
    const Fault& fault = config.faults[first];
    const auto ranks = fault.link ? 1 : static_cast<int>(entry_of(config.faults, first).size());
    FaultTally sum;
    for (const FaultTally& tally : std::span(result.tallies).subspan(first, ranks)) {
      sum.firings += tally.firings;
      sum.changed += tally.changed;
    }
    tell(fault, ranks, sum);
    first += ranks;
  }
}

void print_faults(const RunConfig& config, const RunResult& result) {
  for_each_entry(config, result, [&](const Fault& fault, int ranks, const FaultTally& sum) {
    print_line(
        fmt::format("fault {}", fault.entry),
        (ranks > 1 ? fmt::format("on {} ranks, ", ranks) : "") + account_of(fault, sum, result));
  });
  const nccl::FaultPluginTally& plugin = result.nccl_faults;
  if (plugin.processes == 0) return;
  print_line("NCCL", plugin.injections == 0 ? "no fault of RINGFAULT_FAULTS fired"
                                            : fmt::format("the plug-in made {}, and changed {}",
                                                          counted(plugin.injections, "injection"),
                                                          counted(plugin.changed, "value")));
}

void print_hardware(const RunResult& result) {
  const Alarm* alarm = result.first_alarm();
  if (result.hardware() == Hardware::cleared) {
    const std::string whose =
        alarm->cleared_nodes.empty() ? "" : numbered("node", alarm->cleared_nodes) + " ";
    print_line("hardware", whose + "cleared, and no node was lost: " + alarm->finding.blame.reason);
  } else if (result.hardware() == Hardware::undecided) {
    print_line("hardware", "not blamed, and no node was lost: " + alarm->finding.blame.reason);
  }
}

void print_test_results(const RunConfig& config, const RunResult& result) {
  if (const auto& teardown = result.teardown) {
    print_line("teardown",
               fmt::format("of {} took {}{}", teardown->communicator,
                           config.teardown && config.teardown->real_clock ? "" : "a simulated ",
                           format_duration(Duration(teardown->seconds))));
  }
  for (const Symptom& symptom : result.symptoms) print_line("symptom", describe_symptom(symptom));
  if (result.control) print_line("control", "alarms: " + alarm_counts(config, *result.control));
  if (!config.report) return;
  print_line(
      "report",
      fmt::format("{}, on {}: {}", config.report->title,
                  ran_on(config, result) == std::string("real") ? "the real component" : "a model",
                  config.report->url));
}

}  // namespace

std::string describe_symptom(const Symptom& symptom) {
  return fmt::format("{} {}{}", symptom.name, format_measure(symptom.value),
                     symptom.control && symptom.name != "latency"
                         ? fmt::format(" (control {})", format_measure(*symptom.control))
                         : "");
}

std::vector<std::string> idle_faults(const RunConfig& config, const RunResult& result) {
  std::vector<std::string> idle;
  for_each_entry(config, result, [&](const Fault& fault, int /*ranks*/, const FaultTally& sum) {
    if (sum.firings == 0 || changed_nothing(fault, sum))
      idle.push_back(fmt::format("fault {} {}", fault.entry, account_of(fault, sum, result)));
  });
  return idle;
}

std::vector<std::string> unmet_expectations(const RunResult& result) {
  std::vector<std::string> complaints;
  for (const Expectation& expectation : result.expectations) {
    if (!expectation.met()) complaints.push_back(expectation.complaint());
  }
  return complaints;
}

void print_verdict(const RunConfig& config, const RunResult& result) {
  if (!result.injections.empty() || !result.alarms.empty()) fmt::print("\n");
  print_training(result);
  print_faults(config, result);
  for (const Port& port : result.ports) print_port(port.rank, port.counters);
  print_line("alarms", alarm_counts(config, result));
  print_hardware(result);
  print_test_results(config, result);
  print_line("weights",
             fmt::format("fingerprint {}{}", hex(result.final_state.fingerprint),
                         result.final_state.replicas_agree ? "" : "; the replicas differ"));
  print_line("verdict",
             fmt::format("damage {}: {}", name_of(result.damage), explain_damage(config, result)));
  if (!result.expectations.empty() && result.meets_expectations()) print_line("expect", "met");
}

}  // namespace ringfault::cli
