#include "ringfault/testing/suite/link_case.hpp"

#include <fmt/core.h>

#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/diagnosis_json.hpp"
#include "ringfault/link/doctor/doctor.hpp"
#include "ringfault/run/failure_report.hpp"
#include "ringfault/testing/suite/link_expect.hpp"
#include "ringfault/testing/suite/recorded_run.hpp"

namespace ringfault {
namespace {

struct ExaminedRun {
  ExaminedRun(const RecordedRun& run, const doctor::Settings& settings, const LinkExpect& expect,
              CaseResult& outcome, ShowDiagnosis show) {
    const doctor::Diagnosis diagnosis = doctor::diagnose(run.evidence, settings);
    expect.check(diagnosis, run.slowdown(), outcome.problems);
    notes = run.result.notes;
    symptom = fmt::format("steps of {:.4g} s, {} over a clean {:.4g} s", run.late_step.count(),
                          percent(std::max(0.0, run.slowdown())), run.result.clean_step.count());
    verdict = diagnosis.suspects.empty()
                  ? "blames no link"
                  : "blames " + diagnosis.ports[diagnosis.suspects.front()].port->name;
    verdict = fmt::format("link doctor {}, cause {}", verdict, name_of(diagnosis.cause));
    show(diagnosis, run.evidence);
    json = {{"slowdown", run.slowdown()},
            {"clean_step_seconds", run.result.clean_step.count()},
            {"late_step_seconds", run.late_step.count()},
            {"lost_frames", std::llround(run.result.lost_frames)},
            {"doctor", doctor::to_json(diagnosis, run.evidence)}};
  }

  std::string symptom, verdict;
  std::vector<std::string> notes;
  nlohmann::ordered_json json;
};

}  // namespace

LabelledLines run_link_case(Document& scenario, const CaseOptions& options, CaseResult& outcome,
                            ShowDiagnosis show) {
  const Table root = scenario.root();
  const bool has_control = root.has("control");
  if (!root.has("expect") && !has_control) outcome.untested = CaseResult::kExpectsNothing;
  const doctor::Settings settings = doctor::Settings::read(root.table("doctor"));
  const LinkExpect expect(root.table("expect"), false), quiet(root.table("control"), true);
  const auto report = FailureReport::read(root);
  if (report && report->real)
    root.table("report").fail("ran_on", "must be \"model\", since this scenario is simulated");
  for (const char* key : {"faults", "campaign"})
    root.forbid(key, "is for training, and a scenario with [doctor] is only simulated");
  const sim::SimConfig config = sim::SimConfig::read(scenario, Reader::link_case);

  ExaminedRun run(RecordedRun(config, options.check_interrupt), settings, expect, outcome, show);
  for (const std::string& note : run.notes) options.note(outcome.path + ": " + note);
  LabelledLines lines{{"simulated", run.symptom}};
  run.json["control"] = run.json["report"] = nullptr;
  if (has_control) {
    const RecordedRun sound(config.without_defects(), options.check_interrupt);
    const ExaminedRun control(sound, settings, quiet, outcome, [](const auto&...) {});
    run.json["control"] = control.json;
    lines.emplace_back("control", control.symptom + "; " + control.verdict);
  }
  if (report) {
    outcome.url = report->url;
    run.json["report"] = {{"url", report->url},
                          {"title", report->title},
                          {"mechanism", report->mechanism},
                          {"symptom", report->symptom},
                          {"ran_on", "model"}};
    lines.emplace_back("report", fmt::format("{}, simulated: {}", report->title, report->url));
  }
  outcome.summary = fmt::format("{}; {}; simulated", run.verdict, run.symptom);
  outcome.json = dumped(run.json);
  return lines;
}

}  // namespace ringfault
