#include "ringfault/cli/print/timeline.hpp"

#include <fmt/format.h>

#include <cstdio>

#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/print/fault_words.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/testing/suite/run_account.hpp"

namespace ringfault::cli {
namespace {

constexpr int kAlarmsShownPerCheck = 2;

std::string checks_line(const RunConfig& config) {
  std::vector<std::string> parts;
  parts.reserve(config.checks.size());
  for (const CheckConfig& check : config.checks) {
    parts.push_back(check.every == 1 ? check.name + " every step"
                                     : fmt::format("{} every {} steps", check.name, check.every));
  }
  if (parts.empty()) return "none";
  return fmt::format("{}{}", fmt::join(parts, ", "),
                     config.recovery.enabled ? "" : "; no recovery");
}

}  // namespace

void Timeline::on_step(const StepRecord& record) {
  if (print_events_) {
    if (!std::exchange(started_, true)) print_setup();
    for (const Injection& injection : record.injections) {
      if (faults_shown_.insert(config_.faults[injection.fault].entry).second)
        print_fault(injection);
    }
    for (const Alarm& alarm : record.alarms) print_alarm(alarm);
    if (record.rollback != nullptr) print_rollback(*record.rollback);
    if (record.stop != nullptr) print_stop(*record.stop);
  }
  progress_.advance("training", record.step, config_.training.last_step);
}

void Timeline::on_resume(const RunResult& so_far) {
  if (!print_events_) return;
  started_ = true;
  print_setup();
  if (!so_far.resumed_at) return;
  event(0, "resume",
        fmt::format("from checkpoint {}, after {} and {}", *so_far.resumed_at,
                    counted(std::ssize(so_far.alarms), "alarm"),
                    counted(std::ssize(so_far.recoveries), "rollback")));
}

void Timeline::on_note(const std::string& text) {
  progress_.clear();
  print_note(text);
}

void Timeline::on_fault_free_step(Step step) {
  progress_.advance("fault-free run", step, config_.training.last_step);
}

void Timeline::print_setup() {
  const TrainingConfig& training = config_.training;
  const ModelShape& shape = training.shape;
  const Corpus& corpus = training.dataset.corpus();
  fmt::print("model     {} with {} of width {}, {}, {}\n",
             shape.family == Family::llama ? "Llama" : "GPT-2", counted(shape.layers, "layer"),
             shape.width, counted(training.layout.parameter_count, "parameter"),
             shape.activations == DType::bf16 ? "bf16" : "fp32");
  fmt::print("data      {}, {} {}\n", printable(corpus.name()), with_commas(corpus.size()),
             corpus.format());
  fmt::print("cluster   {} x {} and {}, run on {}\n", counted(training.cluster.nodes, "node"),
             counted(training.cluster.gpus_per_node, "GPU"),
             counted(training.cluster.spare_nodes, "spare node"), hardware_);
  fmt::print("checks    {}\n\n", checks_line(config_));
  std::fflush(stdout);
}

void Timeline::print_fault(const Injection& injection) {
  event(injection.step, "fault",
        describe_fault(entry_of(config_.faults, injection.fault), injection));
  const std::string change = describe_change(config_.faults[injection.fault], injection);
  if (!change.empty()) event(0, "", change);
}

void Timeline::print_alarm(const Alarm& alarm) {
  // With recovery, every alarm changes the course of the run.
  const int seen =
      config_.recovery.enabled && !alarm.finding.cleared ? 1 : ++alarms_by_check_[alarm.check];
  if (seen > kAlarmsShownPerCheck) return;
  const Blame& blame = alarm.finding.blame;
  event(alarm.step, "alarm", fmt::format("{}: {}", alarm.check, alarm.finding.evidence));
  event(0, "blame",
        blame.ranks.empty() ? "nobody: " + blame.reason
                            : fmt::format("{} on {}: {}", numbered("rank", blame.ranks),
                                          numbered("node", alarm.nodes), blame.reason));
}

void Timeline::print_diagnosis(const Rollback& rollback) {
  if (const auto& retest = rollback.retest) {
    event(0, "retest",
          retest->repeats
              ? fmt::format("the blamed hardware repeats the fault in try {}", retest->tries)
              : fmt::format("the blamed hardware does not repeat the fault in {}",
                            counted(retest->tries, "try", "tries")));
  }
  if (!rollback.walk) return;
  const WalkBack& walk = *rollback.walk;
  std::string found = "no corrupted step";
  if (walk.first_corrupted) {
    found = fmt::format("that step {} {} the first corrupted step", *walk.first_corrupted,
                        walk.confirmed ? "is" : "may be");
  }
  event(
      0, "ledger",
      fmt::format("a replay back to checkpoint {} finds {}{}", walk.reached, found,
                  walk.end == WalkBack::End::retention ? "; the ledger goes back no further" : ""));
  if (walk.reached == 0) return;
  event(
      0, "",
      fmt::format(
          "the risk of earlier corruption is {}{}",
          walk.risk < 1e-4 ? "under 0.01%" : percent(walk.risk),
          walk.risk > config_.recovery.risk ? ", so no kept checkpoint is known to be safe" : ""));
}

void Timeline::print_given_back(const std::vector<Withdrawal>& withdrawn) {
  for (const Withdrawal& withdrawal : withdrawn) {
    event(0, "withdraw",
          fmt::format("node {} was not to blame in step {} after all, and may be used again",
                      withdrawal.node, withdrawal.step));
  }
}

void Timeline::print_stop(const Stop& stop) {
  if (stop.prepared) print_diagnosis(*stop.prepared);
  print_given_back(stop.given_back);
  event(stop.step, "stop", stop.reason);
  if (stop.prepared)
    event(0, "",
          fmt::format("--resume goes on from checkpoint {}, on another machine or a spare",
                      stop.prepared->resumed_from));
}

void Timeline::print_rollback(const Rollback& rollback) {
  print_diagnosis(rollback);
  print_given_back(rollback.given_back);
  for (std::size_t i = 0; i < rollback.nodes.size(); ++i) {
    if (i < rollback.spares.size()) {
      event(0, "replace",
            fmt::format("node {} is cordoned, and spare node {} takes its place", rollback.nodes[i],
                        rollback.spares[i]));
    } else {
      event(0, "shrink",
            fmt::format("node {} is cordoned, and the run goes on without it", rollback.nodes[i]));
    }
  }
  const std::string window =
      rollback.suspect_from == rollback.step
          ? fmt::format("step {} is", rollback.step)
          : fmt::format("steps {} to {} are", rollback.suspect_from, rollback.step);
  event(0, "rollback",
        fmt::format("{} suspect: resuming from checkpoint {}{}", window, rollback.resumed_from,
                    rollback.nodes.empty() ? " on the same nodes" : ""));
}

// Step 0 continues the event above.
void Timeline::event(Step step, const char* kind, const std::string& text) {
  progress_.clear();
  fmt::print("{:<9} {:<9} {}\n", step == 0 ? "" : fmt::format("step {}", step), kind, text);
  std::fflush(stdout);
}

}  // namespace ringfault::cli
