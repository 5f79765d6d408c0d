#include "ringfault/cli/arguments.hpp"

#include <boost/program_options/parsers.hpp>
#include <fmt/core.h>

#include <cmath>
#include <map>
#include <sstream>

#include "ringfault/core/error.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/words.hpp"
#include "ringfault/testing/suite/scenario_library.hpp"

namespace ringfault::cli {

namespace po = boost::program_options;

namespace {

constexpr const char* kExitStatuses =
    "The exit status is 0 for success, 1 if the command tested something and that test failed,\n"
    "2 for bad input, and 3 if the command could not do its work.\n";

// Not even --force lets a command write over a file that it reads.
void refuse_to_overwrite(const std::string& input, const Arguments& arguments) {
  for (const char* option : {"out", "save-weights", "csv", "record", "junit", "save-baseline"}) {
    std::error_code missing;
    if (std::filesystem::equivalent(input, arguments.text(option).value_or(""), missing))
      arguments.fail(
          fmt::format("--{} names '{}', which is one of the files to read", option, input));
  }
}

}  // namespace

Arguments::Arguments(Help help) : help_(help) {
  options_.add_options()("help,h", "show this text");
  options_.add_options()("json", "print one JSON object and nothing else");
}

void Arguments::add_scenario_flags() {
  add_repeated("set", "KEY=VALUE",
               "change a key of the scenario, as in train.steps=50; may be repeated");
  add_option("threads", "N", "use N threads (default: all cores); the result does not depend on N");
  add_option("out,o", "FILE.h5", "write the results to this HDF5 file");
  options_.add_options()("force", "overwrite output files that already exist");
}

void Arguments::add_option(const char* name, const char* value_name, const char* meaning) {
  options_.add_options()(name, po::value<std::string>()->value_name(value_name), meaning);
}

void Arguments::add_repeated(const char* name, const char* value_name, const char* meaning) {
  options_.add_options()(name, po::value<std::vector<std::string>>()->value_name(value_name),
                         meaning);
}

bool Arguments::parse(const std::vector<std::string>& words) {
  try {
    // An abbreviation that works today could become ambiguous with the next flag.
    const int style =
        po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
    const po::parsed_options parsed =
        po::command_line_parser(words).options(options_).style(style).run();
    po::store(parsed, values_);
    operands_ = po::collect_unrecognized(parsed.options, po::include_positional);
  } catch (const po::unknown_option& error) {
    std::vector<std::string> flags;
    for (const auto& option : options_.options()) flags.push_back("--" + option->long_name());
    const auto guess = nearest(error.get_option_name(), flags);
    fail(error.what() + (guess ? fmt::format("; did you mean '{}'?", *guess) : ""));
  } catch (const po::error& error) {
    fail(error.what());
  }
  if (!has("help")) {
    for (const auto& inputs :
         {operands_, texts("one-node"), texts("remapped"), texts("calibrate"), texts("against")}) {
      for (const std::string& input : inputs) refuse_to_overwrite(input, *this);
    }
    for (const char* option : {"map", "thresholds"})
      refuse_to_overwrite(text(option).value_or(""), *this);
    return true;
  }
  std::ostringstream options;
  options << options_;
  fmt::print("Usage: ringfault {} {}[options]\n\n{}\n\n{}\nExamples:\n{}\n{}", help_.command,
             help_.operands, help_.job, options.str(), help_.examples, kExitStatuses);
  return false;
}

std::optional<std::string> Arguments::text(const char* option) const {
  return has(option) ? std::optional(values_[option].as<std::string>()) : std::nullopt;
}

std::vector<std::string> Arguments::texts(const char* option) const {
  return has(option) ? values_[option].as<std::vector<std::string>>() : std::vector<std::string>();
}

std::optional<double> Arguments::number(const char* option, NumberRange range) const {
  const auto written = text(option);
  if (!written) return std::nullopt;
  const auto value = parse_number(trimmed(*written));
  if (value && *value >= range.least && *value <= range.most) return value;
  const bool is_percentage = range.most <= 1 && written->ends_with('%');
  fail(fmt::format("--{} must be a number from {:g} to {:g}, not '{}'{}", option, range.least,
                   range.most, *written, is_percentage ? "; write 0.01 for 1%" : ""));
}

std::optional<std::int64_t> Arguments::whole_number(const char* option, NumberRange range) const {
  const auto written = text(option);
  if (!written) return std::nullopt;
  const auto value = parse_number(trimmed(*written));
  if (value && *value >= range.least && *value <= range.most && *value == std::floor(*value))
    return std::llround(*value);
  fail(fmt::format("--{} must be a whole number from {} to {}, not '{}'", option,
                   with_commas(std::llround(range.least)), with_commas(std::llround(range.most)),
                   *written));
}

std::optional<Duration> Arguments::duration(const char* option) const {
  const auto time = duration_or_zero(option);
  if (time == Duration::zero()) fail(fmt::format("--{} must be above 0", option));
  return time;
}

std::optional<Duration> Arguments::duration_or_zero(const char* option) const {
  const auto written = text(option);
  if (!written) return std::nullopt;
  const auto time = parse_duration(*written);
  if (!time) {
    fail(fmt::format("--{} must be a time with a unit, as in 90s or 10min, not '{}'", option,
                     *written));
  }
  if (*time > std::chrono::years(1)) fail(fmt::format("--{} must be at most a year", option));
  return time;
}

void Arguments::forbid(std::initializer_list<const char*> flags, const std::string& cause) const {
  for (const char* flag : flags) {
    if (has(flag)) fail(fmt::format("--{} {}", flag, cause));
  }
}

void Arguments::require_distinct(std::initializer_list<const char*> options) const {
  std::map<std::filesystem::path, const char*> seen;
  for (const char* option : options) {
    const std::string path = text(option).value_or("");
    if (path.empty()) continue;
    const auto [first, is_new] =
        seen.emplace(std::filesystem::absolute(path).lexically_normal(), option);
    if (!is_new) fail(fmt::format("--{} and --{} name the same file", first->second, option));
  }
}

void Arguments::refuse_operands() const {
  if (!operands_.empty())
    fail("this command takes only options, and '" + operands_.front() + "' is not an option");
}

void print_note(const std::string& note) {
  fmt::print(stderr, "ringfault: note: {}\n", printable(note));
}

void print_notes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) print_note(note);
}

Document Arguments::scenario() const {
  if (operands_.empty())
    fail("expected one scenario file, or one of the names that 'ringfault scenarios' lists");
  if (operands_.size() > 1)
    fail(fmt::format("expected one scenario file, but got {}", operands_.size()));
  const std::string path = find_scenario(operands_.front(), help_.command);
  refuse_to_overwrite(path, *this);
  if (!scenario_text_) scenario_text_ = Document::text_of(path);
  Document document = Document::parse(*scenario_text_, path);
  for (const std::string& change : texts("set")) document.set(change);
  return document;
}

int Arguments::threads() const {
  return static_cast<int>(whole_number("threads", {1, 1e6}).value_or(usable_cores()));
}

void Arguments::fail(const std::string& cause) const {
  throw InputError(fmt::format("{}\nSee 'ringfault {} --help'.", cause, help_.command));
}

}  // namespace ringfault::cli
