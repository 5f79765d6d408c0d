#include <fmt/core.h>

#include "ringfault/cli/commands.hpp"
#include "ringfault/cli/doctor_input.hpp"
#include "ringfault/cli/print/doctor_text.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/diagnosis_json.hpp"
#include "ringfault/link/doctor/measures.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kDoctorHelp{
    "link doctor", "FILE... ",
    "Says whether a bad link or a slow GPU is why steps are slow, and names it. It reads\n"
    "port counters, module readings and training logs as their tools print them. The exit\n"
    "status is 1 if a link is bad or down, and otherwise 2 if a part of the input was not read.",
    "  ringfault link doctor ethtool-S.txt ethtool-m.txt\n"
    "  ringfault link doctor counters.csv train.log --map cables.csv\n"
    "  ringfault link doctor mlxlink/ --accept --ber 1e-15\n"
    "  ringfault link doctor --accept --ber 1e-15 --speed 400G\n"};

// How long ports of these speeds must run without a loss.
class MeasuringTime {
 public:
  MeasuringTime(const doctor::Settings& settings, const readers::Evidence& evidence)
      : settings_(settings) {
    for (const readers::Port& port : evidence.ports) {
      const auto speed = doctor::speed_of(port, settings);
      if (speed && (!slowest_ || *speed < *slowest_)) slowest_ = speed;
    }
    speed_ = slowest_.value_or(settings.bits_per_second.value_or(400e9));
  }

  std::string text() const {
    return folded_line(
        "measure",
        fmt::format("{} without a loss at {:g}G shows a BER under {} after FEC, with {} confidence",
                    format_duration(time()), speed_ / 1e9, doctor::ratio_text(settings_.accept.ber),
                    percent(settings_.accept.confidence)));
  }

  void add_to(nlohmann::ordered_json& json) const {
    json["ber"] = settings_.accept.ber;
    json["confidence"] = settings_.accept.confidence;
    json["bits_per_second"] = speed_;
    json["seconds_needed"] = time().count();
  }

 private:
  Duration time() const { return Duration(doctor::bits_to_measure(settings_) / speed_); }

  const doctor::Settings& settings_;
  std::optional<double> slowest_;
  double speed_;
};

doctor::Settings settings_with_flags(const Arguments& arguments) {
  if (arguments.has("ber") && !arguments.has("accept")) arguments.fail("--ber goes with --accept");
  std::vector<std::pair<std::string, std::string>> changes;
  if (const auto ber = arguments.text("ber")) changes.emplace_back("--ber", "accept.ber=" + *ber);
  if (const auto speed = arguments.text("speed"))
    changes.emplace_back("--speed", "ports.speed=" + *speed);
  return doctor_settings(arguments, changes);
}

void print_measuring_time(const Arguments& arguments, const doctor::Settings& settings) {
  const MeasuringTime time(settings, {});
  nlohmann::ordered_json json;
  time.add_to(json["acceptance"]);
  fmt::print("{}", arguments.has("json") ? dumped(json) + "\n" : time.text());
}

void save_baseline(const DoctorInput& input, OutputFile& file, const Arguments& arguments) {
  const doctor::Baseline baseline =
      doctor::Baseline::of(input.evidence, input.context.baseline.now);
  if (baseline.modules.empty())
    arguments.fail(
        "--save-baseline needs modules' readings, as 'ethtool -m' or 'mlxlink -m' gives them");
  const std::string text = baseline.text();
  file.file().write(0, std::as_bytes(std::span(text)));
  file.commit();
  print_notes(
      {fmt::format("saved the baseline of {}", counted(std::ssize(baseline.modules), "module"))});
}

ExitStatus examine(const Arguments& arguments, const doctor::Settings& settings,
                   const DoctorInput& input) {
  const doctor::Diagnosis diagnosis = doctor::diagnose(input.evidence, settings, input.context);
  print_notes(diagnosis.notes);
  std::optional<doctor::Acceptance> acceptance;
  if (arguments.has("accept")) acceptance.emplace(diagnosis, input.evidence, settings);
  const MeasuringTime time(settings, input.evidence);
  if (arguments.has("json")) {
    nlohmann::ordered_json json = doctor::to_json(diagnosis, input.evidence);
    json["acceptance"] = acceptance ? doctor::to_json(*acceptance) : nlohmann::ordered_json();
    if (acceptance) time.add_to(json["acceptance"]);
    doctor::print_with_steps(json, input.evidence, stdout);
  } else if (acceptance) {
    fmt::print("{}{}", time.text(), acceptance_text(*acceptance, arguments.has("all")));
  } else {
    fmt::print("{}", diagnosis_text(diagnosis, input.evidence, arguments.has("all")));
  }
  const bool failed = acceptance ? acceptance->result != doctor::Acceptance::Result::pass
                                 : diagnosis.found_bad_or_down_link();
  if (failed) return ExitStatus::failed;
  return input.evidence.unread.empty() ? ExitStatus::ran : ExitStatus::bad_input;
}

}  // namespace

ExitStatus link_doctor_command(const std::vector<std::string>& words) {
  Arguments arguments(kDoctorHelp);
  add_doctor_flags(arguments);
  arguments.add_switch("all", "list every port, also those without a finding");
  arguments.add_option("speed", "RATE", "every port should have this speed, as in 400G");
  arguments.add_switch(
      "accept",
      "say whether a new cluster's links pass; with --speed and no files, say how long to measure");
  arguments.add_option("ber", "RATIO",
                       "--accept must show a BER after FEC below this ratio (default: 1e-12)");
  arguments.add_option("save-baseline", "FILE.json",
                       "save the modules' readings to this file, for a later --baseline");
  arguments.add_switch("force", "overwrite a baseline that already exists");
  if (!arguments.parse(words)) return ExitStatus::ran;
  const doctor::Settings settings = settings_with_flags(arguments);
  if (arguments.operands().empty()) {
    // A script whose list of files came out empty must not pass a cluster.
    if (!arguments.has("accept") || !arguments.has("speed"))
      arguments.fail(arguments.has("accept") ? "expected files, or --speed for the time to measure"
                                             : "expected files to read");
    print_measuring_time(arguments, settings);
    return ExitStatus::ran;
  }
  std::optional<OutputFile> baseline;
  if (const auto path = arguments.text("save-baseline"))
    baseline.emplace(*path, arguments.overwrite());
  const DoctorInput input(arguments, arguments.operands());
  if (baseline) save_baseline(input, *baseline, arguments);
  return examine(arguments, settings, input);
}

}  // namespace ringfault::cli
