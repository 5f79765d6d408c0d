#include "ringfault/cli/print/verdict.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ringfault/cli/print/lines.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/units.hpp"
#include "ringfault/run/run.hpp"
#include "ringfault/testing/suite/run_account.hpp"

namespace ringfault::cli {
namespace {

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
  return fmt::format(
      "the weights differ from those of the fault-free run; the held-out loss is {} against {:.5f} "
      "({}%){}",
      vast ? fmt::format("{:.3g}", state.held_out_loss)
           : fmt::format("{:.5f}", state.held_out_loss),
      reference, vast ? fmt::format("{:+.3g}", excess) : fmt::format("{:+.3f}", excess),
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
