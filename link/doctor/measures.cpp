#include "ringfault/link/doctor/measures.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/link/model/line.hpp"

namespace ringfault::doctor {
namespace {

const Count* first_known(const readers::Port& port, std::initializer_list<Counter> counters) {
  for (const Counter counter : counters) {
    if (port[counter].known()) return &port[counter];
  }
  return nullptr;
}

// Wrong bits over all bits, with `measure` taken of each counter. A corrected symbol or codeword
// had at least one wrong bit.
template <class Measure>
std::optional<double> ber_by(const readers::Port& port, const Measure& measure,
                             std::optional<double> bits_by_speed) {
  std::optional<double> wrong = measure(port[Counter::corrected_bits]);
  if (!wrong) wrong = measure(port[Counter::corrected_symbols]);
  if (!wrong) {
    for (const readers::Bin& bin : port.histogram) {
      const auto codewords = measure(bin.codewords);
      if (codewords && bin.first > 0) wrong = wrong.value_or(0) + bin.first * *codewords;
    }
  }
  if (!wrong) wrong = measure(port[Counter::corrected_codewords]);
  double bits = measure(port[Counter::received_bits]).value_or(0);
  if (bits == 0 && counts_all_codewords(port))
    bits = measure(port[Counter::codewords]).value_or(0) * link::kCodewordBits;
  if (bits == 0 && port.up != false) bits = bits_by_speed.value_or(0);
  return wrong && bits > 0 && *wrong <= bits ? std::optional(*wrong / bits) : std::nullopt;
}

}  // namespace

std::optional<double> amount_of(const Count& count) {
  return count.growth ? count.growth->increase : count.total;
}

std::optional<double> rate_of(const Count& count) {
  const double seconds = count.growth ? count.growth->seconds.value_or(0) : 0;
  return count.growth && seconds > 0 ? std::optional(count.growth->increase / seconds)
                                     : std::nullopt;
}

std::vector<readers::Increment> held_levels(const readers::Series& gauge) {
  const std::vector<readers::Reading> readings = gauge.readings();
  std::vector<readers::Increment> held;
  for (std::size_t i = 1; i < readings.size(); ++i) {
    const double begin = readings[i - 1].time, end = readings[i].time;
    if (begin < end && std::isfinite(readings[i].value))
      held.push_back({begin, end, readings[i].value * (end - begin)});
  }
  return held;
}

const Count* corrected_count(const readers::Port& port) {
  return first_known(
      port, {Counter::corrected_bits, Counter::corrected_symbols, Counter::corrected_codewords});
}

const Count* loss_count(const readers::Port& port) {
  const Count* most = nullptr;
  for (const Counter counter :
       {Counter::crc_errors, Counter::uncorrectable_codewords, Counter::symbol_errors}) {
    const Count& count = port[counter];
    if (count.known() && (most == nullptr || amount_of(count) > amount_of(*most))) most = &count;
  }
  return most;
}

const Count* traffic_count(const readers::Port& port) {
  return first_known(
      port, {Counter::rx_bytes, Counter::rx_packets, Counter::tx_bytes, Counter::tx_packets});
}

std::optional<double> speed_of(const readers::Port& port, const Settings& settings) {
  return port.bits_per_second ? port.bits_per_second : settings.bits_per_second;
}

bool counts_all_codewords(const readers::Port& port) {
  return port.histogram.empty() || port.histogram.front().first == 0;
}

std::optional<double> ber_between_readings(const readers::Port& port, std::optional<double> speed) {
  if (const auto ber = ber_by(port, rate_of, speed)) return ber;
  const auto gained = [](const Count& count) {
    return count.growth ? std::optional(count.growth->increase) : std::nullopt;
  };
  return ber_by(port, gained, std::nullopt);
}

std::optional<double> lifetime_ber(const readers::Port& port, std::optional<double> speed) {
  const auto total = [](const Count& count) {
    return count.saturated ? std::nullopt : count.total;
  };
  return ber_by(port, total, speed.value_or(0) * port.seconds_since_clear.value_or(0));
}

double highest_of(const readers::Series& gauge) {
  double highest = 0;
  for (const readers::Reading& reading : gauge.readings())
    highest = std::max(highest, reading.value);
  return highest;
}

double quantile_of(std::vector<double> values, double share) {
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<std::ptrdiff_t>(place);
  std::nth_element(values.begin(), below, values.end());
  const double part = place - std::floor(place);
  if (part == 0) return *below;
  return (1 - part) * *below + part * *std::min_element(below + 1, values.end());
}

double median_of(std::span<const double> values) {
  return quantile_of({values.begin(), values.end()}, 0.5);
}

std::string count_text(double count) {
  return count < 1e15 ? with_commas(std::llround(count)) : fmt::format("{:.3g}", count);
}

std::string amount_text(const Count& count, std::string_view noun) {
  const double amount = amount_of(count).value_or(0);
  std::string span = "since the counters were cleared";
  if (count.growth) {
    span = count.growth->seconds ? "in " + format_duration(Duration(*count.growth->seconds))
                                 : "between the readings";
  }
  return fmt::format("{}{} {}{} {}", count.saturated ? "at least " : "", count_text(amount), noun,
                     amount == 1 ? "" : "s", span);
}

std::string ratio_text(double ratio) {
  std::string text = fmt::format("{:.2g}", ratio);
  if (const auto zero = text.find("e-0"); zero != std::string::npos) text.erase(zero + 2, 1);
  return text;
}

}  // namespace ringfault::doctor
