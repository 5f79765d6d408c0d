#include "ringfault/cli/print/false_alarm_report.hpp"

#include <fmt/core.h>

#include <cmath>

#include "ringfault/cli/print/lines.hpp"

namespace ringfault::cli {

std::string rounded_amount(double number) {
  return number >= 100 && number < 1e15 ? with_commas(std::llround(number))
                                        : fmt::format("{:.3g}", number);
}

void print_false_alarms(const nlohmann::ordered_json& json) {
  // A fitted tail can give 1e-150, which says no more than this.
  static constexpr double kNegligible = 0.001;
  const auto amount = [](double count) {
    return count > 0 && count < kNegligible ? fmt::format("under {}", kNegligible)
                                            : rounded_amount(count);
  };
  const double low = json.at("false_alarms_a_month_interval").at(0);
  const double high = json.at("false_alarms_a_month_interval").at(1);
  std::string text = amount(json.at("false_alarms_a_month")) + " false ones a month";
  if (low != high && high >= kNegligible)
    text += fmt::format(" (95% interval {} to {})", amount(low), amount(high));
  print_line("alarms", text);
  if (json.at("cleared_alarms_a_month") >= kNegligible) {
    print_line("", fmt::format("a replay clears {} of them, which adds {} to the job's time",
                               rounded_amount(json.at("cleared_alarms_a_month")),
                               percent(json.at("confirmation_cost"))));
  }
}

}  // namespace ringfault::cli
