#include "ringfault/link/readers/reading.hpp"

#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {
namespace {

std::optional<double> switch_of(std::string_view text, std::string_view on, std::string_view off) {
  // ethtool gives a reason, as in "no (Autoneg, No partner detected)".
  const std::string word = key_of(text.substr(0, text.find('(')));
  if (is_one_of(word, on) || is_one_of(word, "1 true yes")) return 1;
  if (is_one_of(word, off) || is_one_of(word, "0 false no")) return 0;
  return std::nullopt;
}

// "400G", "400000Mb/s" or "400 Gb/sec (4X NDR)". A bare number is told by its size.
std::optional<double> line_rate_of(std::string_view text) {
  const auto number = take_number(text);
  if (!number) return std::nullopt;
  const std::string unit = lowercase(trimmed(text).substr(0, 1));
  if (unit.empty())
    return *number * (*number <= 800 || *number == 1600 ? 1e9 : *number < 1e7 ? 1e6 : 1);
  if (!is_one_of(unit, "m g t") || has(text, "B/s") || has(text, "T/s")) return std::nullopt;
  return *number * (unit == "m" ? 1e6 : unit == "g" ? 1e9 : 1e12);
}

}  // namespace

std::optional<double> reading_of(const MetricInfo& meaning, std::string_view text) {
  const Quantity quantity = meaning.subject.quantity;
  if (meaning.counts()) {
    const auto count = number_of(text);
    return count && *count >= 0 && std::isfinite(*count) && *count == std::floor(*count)
               ? count
               : std::nullopt;
  }
  if (meaning.is_flag()) return switch_of(text, "on", "off");
  if (quantity == Quantity::up)
    return switch_of(text, "u up active 4_active",
                     "d x down disable disabled polling init initialize initializing armed "
                     "lowerlayerdown notpresent dormant 1_down 2_init 3_armed");
  if (quantity == Quantity::bits_per_second && meaning.name == "speed") return line_rate_of(text);
  if (meaning.is_power() && has(text, "/") && !meaning.milliwatts)
    text.remove_prefix(text.find('/') + 1);
  const auto number = take_number(text);
  if (!number || text.starts_with(',') || text.starts_with('.') || text.starts_with(':'))
    return std::nullopt;
  const bool is_ratio = quantity <= Quantity::predicted_frame_loss_ratio;
  if (*number == HUGE_VAL || (is_ratio && *number > 1)) return std::nullopt;
  if (meaning.is_power() && has(text, "mW") && !meaning.milliwatts) return dbm_of(*number);
  return number;
}

}  // namespace ringfault::readers
