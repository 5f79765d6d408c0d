#include <fmt/core.h>

#include "ringfault/analysis/report/report.hpp"
#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/cli/doctor_input.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kReportHelp{
    "report", "RESULTS... --out FILE.html ",
    "Writes one HTML page, which needs no other files, with the findings and charts of RESULTS.\n"
    "RESULTS are files that 'run', 'campaign', 'sim' or 'plan' wrote with --out, or the logs\n"
    "and counters that 'link doctor' reads. The options from --set on apply only to those logs\n"
    "and counters.",
    "  ringfault report plan.h5 --out plan.html\n"
    "  ringfault report quick.h5 --out quick.html\n"
    "  ringfault report run.h5 standard.h5 sweep.h5 --out all.html\n"
    "  ringfault report counters.csv train.log --out links.html\n"};

// `status` becomes bad_input if the page lacks a part of the files.
analysis::Report report_of(const Arguments& arguments, ExitStatus& status) {
  const doctor::Settings settings = doctor_settings(arguments);
  std::vector<std::string> results, others;
  for (const std::string& path : arguments.operands()) {
    std::error_code ignored;
    // The doctor goes on without a file that is missing, but a page must not lack results.
    const bool missing = path.ends_with(".h5") && !std::filesystem::exists(path, ignored);
    (missing || analysis::is_results_file(path) ? results : others).push_back(path);
  }
  if (others.empty()) return analysis::Report(results);
  DoctorInput input(arguments, others);
  if (!input.evidence.unread.empty()) status = ExitStatus::bad_input;
  for (const readers::UnreadFile& file : input.evidence.unread)
    input.evidence.notes.push_back(fmt::format("{} was not read: {}", file.name, file.cause));
  const doctor::Diagnosis diagnosis = doctor::diagnose(input.evidence, settings, input.context);
  return analysis::Report(results, analysis::link_section(diagnosis, settings));
}

}  // namespace

ExitStatus report_command(const std::vector<std::string>& words) {
  Arguments arguments(kReportHelp);
  arguments.add_option("out,o", "FILE.html", "write the page to this file");
  arguments.add_switch("force", "overwrite the page if it already exists");
  add_doctor_flags(arguments);
  if (!arguments.parse(words)) return ExitStatus::ran;
  const auto path = arguments.text("out");
  if (arguments.operands().empty() || !path)
    arguments.fail("expected results files, and --out with the page to write");
  OutputFile output(*path, arguments.overwrite());
  ExitStatus status = ExitStatus::ran;
  const analysis::Report report = report_of(arguments, status);
  output.file().write(0, std::as_bytes(std::span(report.html)));
  output.commit();
  if (arguments.has("json")) {
    fmt::print("{}\n", dumped({{"page", *path}, {"answers", report.answers}}));
    return status;
  }
  for (const auto& answer : report.answers) {
    for (const std::string& sentence : answer) fmt::print("{}\n", printable(sentence));
  }
  fmt::print("The page is {}\n", printable(*path));
  return status;
}

}  // namespace ringfault::cli
