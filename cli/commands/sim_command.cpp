#include <fmt/core.h>

#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/calibration_flags.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/cli/interrupt.hpp"
#include "ringfault/cli/print/calibration_report.hpp"
#include "ringfault/cli/print/progress.hpp"
#include "ringfault/cli/print/sim_report.hpp"
#include "ringfault/cli/sweep.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/words.hpp"
#include "ringfault/sim/recording.hpp"
#include "ringfault/sim/sim_file.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kSimHelp{
    "sim", "SCENARIO ",
    "Simulates how long a training step takes on a large cluster, and how much bad links, slow\n"
    "GPUs and checks add to it. It trains nothing.\n"
    "\n"
    "A SCENARIO is a TOML file, or a name that 'ringfault scenarios' lists. With --calibrate\n"
    "and no scenario, it prints only the fit. The exit status is 1 if a log of nccl-tests\n"
    "reports wrong values.",
    "  ringfault sim bursts\n"
    "  ringfault sim llama-70b --set sim.step_time=4s\n"
    "  ringfault sim checks-at-scale --sweep cluster.nodes=8,64,512 --csv "
    "sweep.csv\n"
    "  ringfault sim --calibrate all_reduce_perf.txt\n"};

class SimProgress final : public sim::SimObserver {
 public:
  void start(std::string task, Step steps) {
    task_ = std::move(task);
    steps_ = steps;
  }
  void on_step(Step step, Duration /*time*/, sim::PortTally& /*ports*/) override {
    InterruptWatch::check();
    progress_.advance(task_, step, steps_);
  }
  void clear() { progress_.clear(); }

 private:
  Progress progress_;
  std::string task_;
  Step steps_ = 0;
};

class SimCommand {
 public:
  explicit SimCommand(const Arguments& arguments)
      : arguments_(arguments),
        points_(sweep_points(arguments.texts("sweep"))),
        tables_(arguments),
        calibration_(tables_.calibration()) {
    if (arguments.has("sweep") && arguments.has("record"))
      arguments.fail("--record takes one run, not a sweep");
    arguments.require_distinct({"out", "csv", "record"});
  }

  ExitStatus run() {
    print_results();
    return tables_.corrupted() ? ExitStatus::failed : ExitStatus::ran;
  }

 private:
  void print_results() {
    if (!calibration_ || !arguments_.operands().empty()) return simulate();
    arguments_.forbid({"set", "sweep", "out", "csv", "record"}, "needs a scenario");
    if (arguments_.has("json")) return fmt::print("{}\n", dumped(tables_.json()));
    print_calibration(tables_.json());
  }

  sim::SimConfig config_at(const SweepPoint& point) const {
    Document document = arguments_.scenario();
    for (const auto& [key, value] : point)
      document.set(fmt::format("{}={}", key, value), "--sweep");
    return tables_.read_config(document, Reader::sim);
  }

  // Every point is read and estimated before the first runs.
  void refuse_what_cannot_finish() const {
    Duration effort{0};
    for (const SweepPoint& point : points_) {
      const sim::SimConfig config = config_at(point);
      effort += sim::Simulation(config, false).effort();
      if (effort <= config.time_limit) continue;
      arguments_.fail(fmt::format(
          "the first {} of this sweep would take about {}; sweep fewer, or raise sim.time_limit",
          counted(&point - points_.data() + 1, "point"), format_duration(effort)));
    }
  }

  sim::Json simulate_point(const SweepPoint& point, sim::SimFile* file) {
    const sim::SimConfig config = config_at(point);
    sim::Simulation simulation(config, arguments_.has("record"));
    std::vector<sim::SimObserver*> observers{&progress_};
    std::optional<sim::Recording> recording;
    if (const auto path = arguments_.text("record"))
      observers.push_back(&recording.emplace(*path, arguments_.overwrite(), config));
    if (file != nullptr && point.empty()) observers.push_back(file);
    std::string label;
    for (const auto& [key, value] : point) label += fmt::format("{}={}: ", key, value);
    progress_.start(point.empty()
                        ? "simulating"
                        : fmt::format("point {} of {}", scenarios_.size() + 1, points_.size()),
                    config.steps);
    const sim::SimResult result = simulation.run(observers);
    const auto timeouts = sim::TimeoutResults::of(config, result, {&progress_});
    progress_.clear();
    if (recording) recording->commit();
    scenarios_.push_back(config.resolved_scenario);

    sim::Json json = sim::to_json(config, result, timeouts, calibration_);
    for (const auto& [key, value] : point) {
      const auto number = parse_number(value);
      json["sweep"][key] = !number ? sim::Json(value) : sim::Json(*number);
      if (number && value.find_first_of(".eE") == std::string::npos && value.size() < 16)
        json["sweep"][key] = std::llround(*number);
    }
    if (point.empty() && !arguments_.has("json"))
      print_simulation(config, result, json, tables_.taken());
    std::fflush(stdout);
    for (const std::string& note : result.notes) print_notes({label + note});
    return json;
  }

  void simulate() {
    const bool sweeping = arguments_.has("sweep");
    if (sweeping) refuse_what_cannot_finish();
    const InterruptWatch interrupts;
    std::optional<sim::SimFile> file;
    std::optional<OutputFile> csv;
    if (const auto path = arguments_.text("out")) file.emplace(*path, arguments_.overwrite());
    if (const auto path = arguments_.text("csv")) csv.emplace(*path, arguments_.overwrite());
    std::vector<sim::Json> results;
    results.reserve(points_.size());
    for (const SweepPoint& point : points_)
      results.push_back(simulate_point(point, file ? &*file : nullptr));
    sim::Json summary = sweeping ? sim::Json{{"points", results}} : results.front();
    summary["calibration"] = tables_.json();
    const sim::PointTable table(results);
    if (csv) {
      const std::string text = table.csv();
      csv->file().write(0, std::as_bytes(std::span(text)));
      csv->commit();
    }
    if (file) file->commit(scenarios_, table, summary);
    if (arguments_.has("json")) return fmt::print("{}\n", dumped(summary));
    if (sweeping) print_sweep(results, tables_.taken());
    if (!calibration_) return;
    fmt::print("\n");
    print_calibration(tables_.json());
  }

  const Arguments& arguments_;
  std::vector<SweepPoint> points_;
  CalibrationFlags tables_;
  const sim::Calibration* calibration_;
  SimProgress progress_;
  std::vector<std::string> scenarios_;
};

}  // namespace

ExitStatus sim_command(const std::vector<std::string>& words) {
  Arguments arguments(kSimHelp);
  arguments.add_scenario_flags();
  arguments.add_repeated(
      "sweep", "KEY=A,B,C",
      "simulate once for each value of the key; if repeated, once for each combination");
  arguments.add_option("csv", "FILE", "write one row for each simulation to this CSV file");
  arguments.add_option("record", "FILE.h5",
                       "write the step times and port counters to this file, for 'link doctor'");
  CalibrationFlags::add_to(arguments);
  if (!arguments.parse(words)) return ExitStatus::ran;
  return SimCommand(arguments).run();
}

}  // namespace ringfault::cli
