#include "ringfault/testing/suite/junit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "ringfault/analysis/report/html.hpp"
#include "ringfault/core/encoding.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

// XML has no way to write a control character, or bytes that are not UTF-8.
std::string xml_text(const std::string& text) {
  return analysis::escaped(printable(valid_utf8(text)));
}

std::string testcase_of(const CaseResult& result) {
  const std::filesystem::path path = result.path;
  const std::string folder = path.parent_path();
  std::string xml =
      fmt::format("    <testcase classname=\"{}\" name=\"{}\" file=\"{}\" time=\"{:.3f}\">\n",
                  xml_text(folder.empty() ? "." : folder), xml_text(path.stem()), xml_text(path),
                  result.seconds);
  if (result.status != ExitStatus::ran) {
    xml += fmt::format("      <{0} message=\"{1}\">{2}</{0}>\n",
                       result.status == ExitStatus::failed ? "failure" : "error",
                       xml_text(result.problems.front()),
                       xml_text(fmt::format("{}", fmt::join(result.problems, "\n"))));
  } else if (!result.untested.empty()) {
    xml += fmt::format("      <skipped message=\"it ran, but {}\"/>\n", xml_text(result.untested));
  }
  if (!result.summary.empty()) {
    xml += fmt::format("      <system-out>{}{}</system-out>\n", xml_text(result.summary),
                       result.url.empty() ? "" : "\n" + xml_text(result.url));
  }
  return xml + "    </testcase>\n";
}

}  // namespace

std::string to_junit(const std::vector<CaseResult>& cases) {
  const auto count = [&](std::string_view outcome) {
    return std::ranges::count_if(cases, [&](const auto& one) { return one.outcome() == outcome; });
  };
  std::string body;
  double seconds = 0;
  for (const CaseResult& result : cases) {
    body += testcase_of(result);
    seconds += result.seconds;
  }
  const std::string totals =
      fmt::format(R"(name="ringfault" tests="{}" failures="{}" errors="{}" time="{:.3f}")",
                  cases.size(), count("failed"), count("error"), seconds);
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites {0}>
  <testsuite {0} skipped="{1}">
{2}  </testsuite>
</testsuites>
)",
                     totals, count("ran"), body);
}

}  // namespace ringfault
