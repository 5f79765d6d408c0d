#include <fmt/core.h>

#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/cli/print/plan_report.hpp"
#include "ringfault/cli/print/progress.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/plan/campaign_evidence.hpp"
#include "ringfault/plan/forecast.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kPlanHelp{
    "plan", "SCENARIO ",
    "Chooses the intervals of checks and checkpoints that waste the least, and says what is lost\n"
    "and how likely the run is to end with corruption that nobody saw.",
    "  ringfault plan llama3 --gpus 4096 --step-time 3s\n"
    "  ringfault plan llama3 --set plan.observed.silent_faults=20 "
    "--monte-carlo 1000\n"
    "  ringfault plan 100000-gpus --set plan.campaign=standard.h5\n"};

// The most descents that a search runs at once.
constexpr int kMostDescents = 12;
// Drawing this many events takes some minutes.
constexpr double kMostDrawnEvents = 5e9;

// The flags that `thresholds` has too.
void resize_job(const Arguments& arguments, Document& document) {
  if (const auto time = arguments.text("step-time"))
    document.set("plan.step_time=" + *time, "--step-time, as");
  const auto gpus = arguments.number("gpus", {1, 1e9});
  if (!gpus) return;
  const auto per_node = document.root().table("cluster").integer("gpus_per_node", 1, {1, 1024});
  const double nodes = *gpus / static_cast<double>(per_node);
  if (nodes != std::floor(nodes))
    arguments.fail(fmt::format("--gpus must be a multiple of cluster.gpus_per_node, {}", per_node));
  document.set(fmt::format("cluster.nodes={:.0f}", nodes), "--gpus, as");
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

}  // namespace

ExitStatus plan_command(const std::vector<std::string>& words) {
  Arguments arguments(kPlanHelp);
  arguments.add_repeated("set", "KEY=VALUE", "change one key of the scenario; may be repeated");
  arguments.add_option("gpus", "N", "of the job; sets cluster.nodes");
  arguments.add_option("step-time", "TIME", "of the job; sets plan.step_time");
  arguments.add_option("threads", "N",
                       "for the search (default: all cores); the result is the same");
  arguments.add_option("monte-carlo", "RUNS",
                       "hold the formulas against so many drawn runs of the job");
  if (!arguments.parse(words)) return ExitStatus::ran;
  const auto runs = arguments.whole_number("monte-carlo", {2, 1e6});
  ThreadPool pool(static_cast<int>(
      arguments.number("threads", {1, 1024}).value_or(std::min(usable_cores(), kMostDescents))));
  Document document = arguments.scenario();
  resize_job(arguments, document);
  const plan::PlanScenario scenario = plan::read_plan_with_campaign(document);
  const plan::Intervals chosen = best_intervals(scenario.job, scenario.given, scenario.fixed, pool);
  scenario.refuse_if_endless(chosen);
  plan::Json json = to_json(scenario, chosen, pool);
  if (runs) json["monte_carlo"] = draw_runs(arguments, scenario, chosen, *runs);
  print_notes(json.at("notes"));
  if (arguments.has("json")) {
    fmt::print("{}\n", dumped(json));
  } else {
    print_plan(json);
  }
  return ExitStatus::ran;
}

}  // namespace ringfault::cli
