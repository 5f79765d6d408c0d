#include "ringfault/cli/doctor_input.hpp"

#include <fmt/core.h>

#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cli {
namespace {

// "NAME=VALUE", or a value alone. A name may hold "=" itself.
std::pair<std::string, std::string> named_value(const std::string& text) {
  const std::size_t sign = text.rfind('=');
  if (sign == std::string::npos) return {"", text};
  return {text.substr(0, sign), text.substr(sign + 1)};
}

readers::ReadOptions read_options(const Arguments& arguments) {
  readers::ReadOptions options;
  if (const auto map = arguments.text("map")) options.map = *map;
  if (const auto names = arguments.text("names")) options.names = readers::OwnNames::load(*names);
  for (const std::string& text : arguments.texts("time-zone")) {
    const auto [file, zone] = named_value(text);
    (file.empty() ? options.time_zone : options.time_zones[file]) = zone;
  }
  for (const std::string& text : arguments.texts("clock-offset")) {
    const auto [name, value] = named_value(text);
    const bool has_sign = value.starts_with('-') || value.starts_with('+');
    const auto offset = parse_duration(std::string_view(value).substr(has_sign ? 1 : 0));
    if (name.empty() || !offset)
      arguments.fail(fmt::format(
          "--clock-offset takes a file or host and a time, as in train.log=-90s, not '{}'", text));
    options.clock_offsets[name] = value.starts_with('-') ? -offset->count() : offset->count();
  }
  if (const auto since = arguments.text("since"))
    options.since = readers::parse_time(*since, options.time_zone);
  if (const auto until = arguments.text("until"))
    options.until = readers::parse_time(*until, options.time_zone);
  if (options.since && options.until && *options.since >= *options.until)
    arguments.fail("--since must be before --until");
  return options;
}

bool is_from(const readers::Run& run, const std::string& file) {
  const std::string base = std::filesystem::path(file).filename();
  return std::ranges::any_of(std::array{file, base}, [&](const std::string& name) {
    return run.name == name || run.name.starts_with(name + " (") ||
           run.name.starts_with(name + "/");
  });
}

// Applies --started.
void place_runs(const Arguments& arguments, const std::string& time_zone,
                readers::Evidence& evidence) {
  for (const std::string& text : arguments.texts("started")) {
    const auto [file, time] = named_value(text);
    std::vector<readers::Run*> undated;
    for (readers::Run& run : evidence.runs) {
      if (run.clock != readers::Clock::utc && !run.simulated &&
          (file.empty() || is_from(run, file)))
        undated.push_back(&run);
    }
    if (undated.size() != 1)
      arguments.fail(fmt::format(
          "--started {} must mean one run without dates, and means {}; FILE=TIME chooses a file",
          text, undated.size()));
    undated.front()->start_at(readers::parse_time(time, time_zone));
  }
}

constexpr std::array kRoleFlags{std::pair("one-node", doctor::RunRole::one_node),
                                std::pair("remapped", doctor::RunRole::remapped)};

}  // namespace

void add_doctor_flags(Arguments& arguments) {
  arguments.add_repeated("set", "KEY=VALUE",
                         "change a threshold, as in ber.hurts=1e-6; may be repeated");
  arguments.add_option("thresholds", "FILE.toml", "read the thresholds from this file");
  arguments.add_option("map", "FILE",
                       "read from this file which cables join which ports, and their ranks");
  arguments.add_option("names", "FILE.toml",
                       "read your own names of counters and patterns of steps from this file");
  arguments.add_option("baseline", "FILE.json",
                       "compare the modules with a baseline from --save-baseline");
  arguments.add_repeated(
      "one-node", "FILE",
      "compare with this log of a run on one node, with the same work for each GPU");
  arguments.add_repeated("remapped", "FILE",
                         "compare with this log of the same job, with its ranks on other nodes");
  arguments.add_repeated("time-zone", "[FILE=]ZONE",
                         "times that name no zone are in this zone (default: UTC)");
  arguments.add_repeated("clock-offset", "NAME=TIME",
                         "add this time to the times of a file or a host, as in train.log=-90s");
  arguments.add_repeated("started", "[FILE=]TIME", "a log without dates began at this time");
  arguments.add_option("since", "TIME", "leave out the readings and steps before this time");
  arguments.add_option("until", "TIME", "leave out the readings and steps after this time");
}

doctor::Settings doctor_settings(const Arguments& arguments,
                                 const std::vector<std::pair<std::string, std::string>>& changes) {
  const auto file = arguments.text("thresholds");
  Document document = file ? Document::load(*file) : Document::parse("");
  for (const std::string& change : arguments.texts("set")) document.set(change);
  for (const auto& [flag, change] : changes) document.set(change, flag);
  const doctor::Settings settings = doctor::Settings::read(document.root());
  document.refuse_unknown_keys();
  return settings;
}

DoctorInput::DoctorInput(const Arguments& arguments, const std::vector<std::string>& files) {
  const double now =
      std::floor(Duration(std::chrono::system_clock::now().time_since_epoch()).count());
  context.baseline.now = now;
  if (const auto path = arguments.text("baseline"))
    context.baseline = doctor::Baseline::load(*path, now);
  std::vector<std::filesystem::path> paths(files.begin(), files.end());
  for (const auto& [flag, role] : kRoleFlags) {
    for (const std::string& file : arguments.texts(flag)) paths.emplace_back(file);
  }
  const readers::ReadOptions options = read_options(arguments);
  evidence = readers::read(paths, options);
  for (const readers::UnreadFile& file : evidence.unread)
    fmt::print(stderr, "ringfault: {}\n", printable(file.name + ": " + file.cause));
  if (evidence.ports.empty() && evidence.runs.empty() && evidence.events.empty()) {
    print_notes(evidence.notes);
    throw InputError("no file gave a port or a step");
  }
  place_runs(arguments, options.time_zone, evidence);
  for (const auto& [flag, role] : kRoleFlags) {
    for (const std::string& file : arguments.texts(flag)) {
      const std::size_t before = context.roles.size();
      for (const readers::Run& run : evidence.runs) {
        if (is_from(run, file)) context.roles[run.name] = role;
      }
      if (context.roles.size() == before)
        arguments.fail(fmt::format("--{}: {} has no steps of its own", flag, file));
    }
  }
  if (!context.roles.empty() && context.roles.size() == evidence.runs.size())
    arguments.fail(
        "--one-node and --remapped need the job's own log among the files, to compare with");
}

}  // namespace ringfault::cli
