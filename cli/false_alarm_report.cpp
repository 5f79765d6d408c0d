#include "ringfault/cli/false_alarm_report.hpp"

#include <fmt/core.h>

#include <cmath>

#include "ringfault/cli/lines.hpp"

namespace ringfault::cli {

std::string rounded_amount(double number) {
  return number >= 100 && number < 1e15 ? with_commas(std::llround(number))
                                        : fmt::format("{:.3g}", number);
}

void print_false_alarms(const nlohmann::ordered_json& json) {
  const auto& interval = json.at("false_alarms_a_month_interval");
  std::string text = rounded_amount(json.at("false_alarms_a_month")) + " false ones a month";
  if (interval[0] != interval[1]) {
    text += fmt::format(" (95% interval {} to {})", rounded_amount(interval[0]),
                        rounded_amount(interval[1]));
  }
  print_line("alarms", text);
  if (json.at("cleared_alarms_a_month") > 0) {
    print_line("", fmt::format("a replay clears {} of them, which adds {} to the job's time",
                               rounded_amount(json.at("cleared_alarms_a_month")),
                               percent(json.at("confirmation_cost"))));
  }
}

}  // namespace ringfault::cli
