#include "ringfault/cli/suite/link_case.hpp"

#include <fmt/core.h>

#include "ringfault/cli/interrupt.hpp"
#include "ringfault/cli/print/doctor_text.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/diagnosis_json.hpp"
#include "ringfault/link/doctor/doctor.hpp"
#include "ringfault/net/launcher.hpp"
#include "ringfault/run/failure_report.hpp"
#include "ringfault/testing/suite/link_expect.hpp"
#include "ringfault/testing/suite/recorded_run.hpp"

namespace ringfault::cli {
namespace {

struct ExaminedRun {
  ExaminedRun(const sim::SimConfig& config, const doctor::Settings& settings,
              const LinkExpect& expect, CaseResult& outcome) {
    const InterruptWatch interrupts;
    const RecordedRun run(config, [] { InterruptWatch::check(); });
    const doctor::Diagnosis diagnosis = doctor::diagnose(run.evidence, settings);
    expect.check(diagnosis, run.slowdown(), outcome.problems);
    notes = run.result.notes;
    symptom = fmt::format("steps of {:.4g} s, {} over a clean {:.4g} s", run.late_step.count(),
                          percent(std::max(0.0, run.slowdown())), run.result.clean_step.count());
    verdict = diagnosis.suspects.empty()
                  ? "blames no link"
                  : "blames " + diagnosis.ports[diagnosis.suspects.front()].port->name;
    verdict = fmt::format("link doctor {}, cause {}", verdict, name_of(diagnosis.cause));
    screen = diagnosis_text(diagnosis, run.evidence);
    json = {{"slowdown", run.slowdown()},
            {"clean_step_seconds", run.result.clean_step.count()},
            {"late_step_seconds", run.late_step.count()},
            {"lost_frames", std::llround(run.result.lost_frames)},
            {"doctor", doctor::to_json(diagnosis, run.evidence)}};
  }

  std::string symptom, verdict, screen;
  std::vector<std::string> notes;
  nlohmann::ordered_json json;
};

}  // namespace

std::string run_link_case(Document& scenario, CaseResult& outcome) {
  const Table root = scenario.root();
  const bool has_control = root.has("control");
  if (!root.has("expect") && !has_control) outcome.untested = CaseResult::kExpectsNothing;
  const doctor::Settings settings = doctor::Settings::read(root.table("doctor"));
  const LinkExpect expect(root.table("expect"), false), quiet(root.table("control"), true);
  const auto report = FailureReport::read(root);
  if (report && report->real) root.table("report").fail("ran_on", "of a simulation is \"model\"");
  for (const char* key : {"faults", "campaign"})
    root.forbid(key, "is for training, and a scenario with [doctor] is only simulated");
  const sim::SimConfig config = sim::SimConfig::read(scenario, Reader::link_case);

  ExaminedRun run(config, settings, expect, outcome);
  for (const std::string& note : run.notes) print_notes({outcome.path + ": " + note});
  std::string text = run.screen + folded_line("simulated", run.symptom);
  run.json["control"] = run.json["report"] = nullptr;
  if (has_control) {
    const ExaminedRun control(config.without_defects(), settings, quiet, outcome);
    run.json["control"] = control.json;
    text += folded_line("control", control.symptom + "; " + control.verdict);
  }
  if (report) {
    outcome.url = report->url;
    run.json["report"] = {{"url", report->url},
                          {"title", report->title},
                          {"mechanism", report->mechanism},
                          {"symptom", report->symptom},
                          {"ran_on", "model"}};
    text += folded_line("report", fmt::format("{}, on a model: {}", report->title, report->url));
  }
  outcome.summary = fmt::format("{}; {}; simulated", run.verdict, run.symptom);
  outcome.json = dumped(run.json);
  return text;
}

ExitStatus run_lone_link_case(Document& scenario, const Arguments& arguments) {
  for (const char* flag : {"out", "save-weights", "resume", "trust-nodes", "execute", "drill"}) {
    if (arguments.has(flag))
      arguments.fail(
          fmt::format("--{} is for training, and a scenario with [doctor] is only simulated; "
                      "'ringfault sim' writes its files",
                      flag));
  }
  if (find_launcher() != Launcher::none)
    arguments.fail("a scenario with [doctor] is simulated in one process, without a launcher");
  CaseResult outcome{arguments.operands().front()};
  std::string text = run_link_case(scenario, outcome);
  if (outcome.untested.empty())
    text += folded_line("expect", outcome.problems.empty() ? "met" : "not met");
  fmt::print("{}", arguments.has("json") ? outcome.json + "\n" : text);
  std::fflush(stdout);
  for (const std::string& problem : outcome.problems)
    fmt::print(stderr, "ringfault: {}: {}\n", printable(outcome.path), problem);
  return outcome.problems.empty() ? ExitStatus::ran : ExitStatus::failed;
}

}  // namespace ringfault::cli
