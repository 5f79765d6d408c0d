#include "ringfault/cli/timeline.hpp"

#include <fmt/format.h>

#include <cstdio>

#include "ringfault/core/text.hpp"

namespace ringfault::cli {
namespace {

constexpr int kAlarmsShownPerCheck = 2;

std::string checks_line(const RunPlan& plan) {
  std::vector<std::string> parts;
  for (const CheckPlan& check : plan.checks) {
    parts.push_back(check.every == 1 ? check.name + " every step"
                                     : fmt::format("{} every {}", check.name, check.every));
  }
  if (parts.empty()) return "none";
  return fmt::format("{}{}", fmt::join(parts, ", "), plan.recovery.enabled ? "" : "; no recovery");
}

std::string place_of(const Fault& fault) {
  const Target& target = fault.target;
  switch (target.site) {
    case Site::activation:
      return "the output of " + target.name;
    case Site::backward:
      return "the input gradient of " + target.name;
    case Site::gradient:
      return "the gradient of " + target.name;
    case Site::reduced:
      return "the reduced gradient of " + target.name;
    case Site::optimizer:
      return fmt::format("the optimizer's {} of {}", target.state_name, target.name);
    case Site::link:
    case Site::weight:
      break;
  }
  if (fault.link) {
    return fmt::format("the gradient of {} {} in the {} phase", target.name,
                       fault.link->layer == LinkFault::Layer::wire ? "on the wire" : "in a switch",
                       fault.link->phase == RingPhase::gather ? "gather" : "reduce");
  }
  return target.name;
}

}  // namespace

void Timeline::on_step(const StepRecord& record) {
  if (print_events_) {
    if (!std::exchange(started_, true)) print_setup();
    for (const Injection& injection : record.injections) {
      if (faults_shown_.insert(injection.fault).second) print_fault(injection);
    }
    for (const Alarm& alarm : record.alarms) print_alarm(alarm);
    if (record.rollback != nullptr) print_rollback(*record.rollback);
    if (record.stop != nullptr) event(record.step, "stop", record.stop->reason);
  }
  progress_.advance("training", record.step, plan_.training.last_step);
}

void Timeline::on_fault_free_step(Step step) {
  progress_.advance("fault-free run", step, plan_.training.last_step);
}

void Timeline::print_setup() {
  const TrainingPlan& training = plan_.training;
  const ModelShape& shape = training.layout.shape;
  const Corpus& corpus = training.dataset.corpus();
  fmt::print("model     GPT-2 with {} of width {}, {}, {}\n", counted(shape.layers, "layer"),
             shape.width, counted(training.layout.parameter_count, "parameter"),
             shape.activations == DType::bf16 ? "bf16" : "fp32");
  fmt::print("data      {}, {} {}\n", printable(corpus.name()), with_commas(corpus.size()),
             corpus.format());
  fmt::print("cluster   {} x {} and {}, run on {}\n", counted(training.cluster.nodes, "node"),
             counted(training.cluster.gpus_per_node, "GPU"),
             counted(training.cluster.spare_nodes, "spare node"), hardware_);
  fmt::print("checks    {}\n\n", checks_line(plan_));
  std::fflush(stdout);
}

void Timeline::print_fault(const Injection& injection) {
  const Fault& fault = plan_.faults[injection.fault];
  const Elements& elements = fault.target.elements;
  event(injection.step, "fault",
        fmt::format("rank {} on node {} {} {} ({}{})", fault.rank, injection.gpu.node,
                    fault.corruption->action(), place_of(fault), fault.trigger.description(),
                    fault.scope == Scope::software ? ", software" : ""));
  const std::string others = elements.count == 1
                                 ? ""
                                 : fmt::format(", and {} more at stride {}",
                                               with_commas(elements.count - 1), elements.stride);
  event(0, "",
        fmt::format(
            "element {}: {} -> {}{}{}", injection.element.index, injection.element.before,
            injection.element.after, others,
            injection.audit ? fmt::format(", in the audit of rank {}", injection.work_of) : ""));
}

void Timeline::print_alarm(const Alarm& alarm) {
  // With recovery, every alarm changes the course of the run.
  const int seen =
      plan_.recovery.enabled && !alarm.finding.cleared ? 1 : ++alarms_by_check_[alarm.check];
  if (seen > kAlarmsShownPerCheck) return;
  const Blame& blame = alarm.finding.blame;
  event(alarm.step, "alarm", fmt::format("{}: {}", alarm.check, alarm.finding.evidence));
  event(0, "blame",
        blame.ranks.empty() ? "nobody: " + blame.reason
                            : fmt::format("{} on {}: {}", numbered("rank", blame.ranks),
                                          numbered("node", alarm.nodes), blame.reason));
}

void Timeline::print_rollback(const Rollback& rollback) {
  for (std::size_t i = 0; i < rollback.nodes.size(); ++i) {
    event(0, "replace",
          fmt::format("node {} is cordoned, and spare node {} takes its place", rollback.nodes[i],
                      rollback.spares[i]));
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
