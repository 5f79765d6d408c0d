#include <fmt/core.h>

#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/calibration_flags.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/cli/print/calibration_report.hpp"
#include "ringfault/cli/print/plan_report.hpp"
#include "ringfault/cli/print/progress.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/plan/plan_file.hpp"
#include "ringfault/testing/suite/scenario_library.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kPlanHelp{
    "plan", "SCENARIO ",
    "Chooses which checks a job should run, and how often it should write checkpoints. It says\n"
    "what the checks cost, and how likely the job is to end with corruption that nobody saw.\n"
    "All figures are simulated.\n"
    "\n"
    "A SCENARIO is a TOML file that describes the job, or a name that 'ringfault scenarios'\n"
    "lists. The exit status is 1 if no plan meets --max-risk or --max-cost, or if a log of\n"
    "nccl-tests reports wrong values.",
    "  ringfault plan llama-70b --out plan.h5 --settings guard.toml\n"
    "  ringfault plan llama-70b --max-cost 0.02\n"
    "  ringfault plan llama3 --set plan.campaign=field.h5 --monte-carlo 1000\n"};

// The most descents that a search runs at once.
constexpr int kMostDescents = 12;
// Drawing this many events takes some minutes.
constexpr double kMostDrawnEvents = 5e9;

void apply_flags(const Arguments& arguments, Document& document) {
  if (arguments.duration("step-time"))
    document.set("plan.step_time=" + arguments.text("step-time").value_or(""), "--step-time, as");
  for (const char* limit : {"risk", "cost"}) {
    const std::string flag = fmt::format("max-{}", limit);
    if (const auto share = arguments.number(flag.c_str(), {1e-9, 1}))
      document.set(fmt::format("plan.max_{}={}", limit, *share), "--" + flag + ", as");
  }
  const auto gpus = arguments.whole_number("gpus", {1, 1e9});
  if (!gpus) return;
  const auto per_node = document.root().table("cluster").integer("gpus_per_node", 1, {1, 1024});
  if (*gpus % per_node != 0)
    arguments.fail(
        fmt::format("--gpus must be a multiple of cluster.gpus_per_node, which is {}", per_node));
  document.set(fmt::format("cluster.nodes={}", *gpus / per_node), "--gpus, as");
}

plan::Json draw_runs(const Arguments& arguments, const plan::PlanScenario& scenario,
                     const plan::Intervals& chosen, std::int64_t runs) {
  const plan::JobModel& job = scenario.job;
  const double events = plan::MonteCarlo::events_in_a_run(job, chosen);
  if (events * static_cast<double>(runs) > kMostDrawnEvents) {
    arguments.fail(fmt::format(
        "--monte-carlo: a run of this job has about {:.2g} events, and the limit is {:.0g} in all",
        events, kMostDrawnEvents));
  }
  Progress progress;
  const auto drawn = plan::MonteCarlo::of(job, chosen, runs, scenario.seed, [&](std::int64_t done) {
    progress.advance("drawing runs", done, runs);
  });
  return to_json(job, chosen, drawn);
}

void add_plan_flags(Arguments& arguments) {
  arguments.add_scenario_flags();
  arguments.add_option("settings", "FILE.toml",
                       "write the plan to this settings file for the PyTorch guard");
  arguments.add_option("max-risk", "SHARE",
                       "allow at most this chance of unseen corruption, as in 0.01");
  arguments.add_option("max-cost", "SHARE",
                       "let the checks add at most this share to a step, as in 0.01");
  arguments.add_option("gpus", "N", "your job has N GPUs; this sets cluster.nodes");
  arguments.add_option(
      "step-time", "TIME",
      "a step of your job takes this long, without bad links or jitter; this sets plan.step_time");
  arguments.add_option("monte-carlo", "RUNS",
                       "test the plan's formulas against this many random runs of the job");
  CalibrationFlags::add_to(arguments);
}

// Not even --force writes over the scenario, a campaign's results or a log.
void refuse_to_overwrite_inputs(const Arguments& arguments, const std::filesystem::path& campaign) {
  std::vector<std::filesystem::path> inputs{find_scenario(arguments.operands().front(), "plan"),
                                            campaign};
  for (const char* flag : {"calibrate", "against"}) {
    for (const std::string& log : arguments.texts(flag)) inputs.emplace_back(log);
  }
  for (const char* flag : {"out", "settings"}) {
    for (const std::filesystem::path& input : inputs) {
      std::error_code missing;
      if (std::filesystem::equivalent(input, arguments.text(flag).value_or(""), missing))
        arguments.fail(fmt::format("--{} names '{}', which is one of the files to read", flag,
                                   input.string()));
    }
  }
}

}  // namespace

ExitStatus plan_command(const std::vector<std::string>& words) {
  Arguments arguments(kPlanHelp);
  add_plan_flags(arguments);
  if (!arguments.parse(words)) return ExitStatus::ran;
  arguments.require_distinct({"out", "settings"});
  const auto runs = arguments.whole_number("monte-carlo", {2, 1e6});
  ThreadPool pool(std::min(arguments.threads(), kMostDescents));
  Document document = arguments.scenario();
  apply_flags(arguments, document);
  const std::filesystem::path field = examples_folder() / "campaigns" / "field.h5";
  refuse_to_overwrite_inputs(arguments,
                             document.root().table("plan").path("campaign").value_or(field));
  std::optional<plan::PlanFile> results;
  if (const auto path = arguments.text("out")) results.emplace(*path, arguments.overwrite());
  std::optional<OutputFile> settings;
  if (const auto path = arguments.text("settings")) settings.emplace(*path, arguments.overwrite());

  // Reading it adds checks that the plan may then leave out.
  const std::string as_given = document.resolved();
  const CalibrationFlags logs(arguments);
  const plan::PlanScenario scenario = plan::PlanScenario::read(
      document, field,
      {[&](Document& job) { return logs.read_config(job, Reader::plan); }, logs.taken()});
  const plan::Decision decision = plan::Decision::of(scenario, pool);
  plan::Json json = to_json(scenario, decision, pool);
  json["calibration"] = logs.json();
  if (runs) json["monte_carlo"] = draw_runs(arguments, scenario, decision.intervals, *runs);
  if (results) results->commit(as_given, json);
  if (settings) {
    const std::string text = json.at("tables");
    settings->file().write(0, std::as_bytes(std::span(text)));
    settings->commit();
  }
  print_notes(json.at("notes"));
  if (arguments.has("json")) {
    fmt::print("{}\n", dumped(json));
  } else {
    if (arguments.has("against")) {
      print_calibration(logs.json());
      fmt::print("\n");
    }
    print_plan(json);
  }
  return decision.meets_limits() && !logs.corrupted() ? ExitStatus::ran : ExitStatus::failed;
}

}  // namespace ringfault::cli
