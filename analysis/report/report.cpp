#include "ringfault/analysis/report/report.hpp"

#include <fmt/core.h>

#include "ringfault/analysis/report/html.hpp"
#include "ringfault/core/error.hpp"

namespace ringfault::analysis {
namespace {

Section section_of(const std::string& path) {
  const Hdf5Reader file(path);
  if (file.text_attribute("format") != "ringfault-results")
    throw InputError(path + ": is no results file of run, campaign or sim");
  const std::string kind = file.text_attribute("kind");
  const auto make = kind == "run" ? run_section : (kind == "sim" ? sim_section : campaign_section);
  if (file.integer_attribute("version") > 1) throw InputError(path + ": needs a later ringfault");
  try {
    return make(file, nlohmann::ordered_json::parse(file.text("summary")));
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{}: its summary is damaged: {}", path, error.what()));
  }
}

}  // namespace

Report::Report(const std::vector<std::string>& paths) {
  std::string opening;
  std::string details;
  for (const std::string& path : paths) {
    const Section section = section_of(path);
    const std::string name = std::filesystem::path(path).filename();
    opening += "<div class=\"answer\"><p>" + element("b", name) + "</p>";
    for (const std::string& sentence : answers.emplace_back(section.answer))
      opening += element("p", sentence);
    opening += "</div><br>\n";
    details += element("h2", name) + section.figures;
  }
  html = page("ringfault report", opening + details);
}

}  // namespace ringfault::analysis
