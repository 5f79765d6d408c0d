#include <fmt/core.h>

#include <cmath>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/rules.hpp"

namespace ringfault::doctor {
namespace {

using Increments = std::vector<readers::Increment>;

// A port that sends but receives nothing has work too.
// FEC runs on an idle line too, so healthy PAM4 ports meet this rule, and it makes no port bad.
void judge_idle(const Settings& settings, const Increments& corrected, PortDiagnosis& port) {
  constexpr double kFullFrameBytes = 4096;
  const readers::Port& counts = *port.port;
  std::vector<bool> idle(corrected.size(), true);
  bool known = false;
  for (const auto& [bytes, packets] : {std::pair(Counter::rx_bytes, Counter::rx_packets),
                                       std::pair(Counter::tx_bytes, Counter::tx_packets)}) {
    const Count& count = counts[counts[bytes].known() ? bytes : packets];
    if (!count.growth || count.clock() != corrected_count(counts)->clock()) continue;
    known = true;
    const double most =
        settings.idle.bytes_per_second / (counts[bytes].known() ? 1 : kFullFrameBytes);
    const Increments traffic = count.increments();
    auto beside = traffic.begin();
    for (std::size_t i = 0; i < corrected.size(); ++i) {
      const double middle = (corrected[i].begin + corrected[i].end) / 2;
      while (beside != traffic.end() && beside->end < middle) ++beside;
      idle[i] = idle[i] && beside != traffic.end() && beside->begin <= middle &&
                beside->increase <= most * (beside->end - beside->begin);
    }
  }
  double seconds = 0, increase = 0;
  for (std::size_t i = 0; known && i < corrected.size(); ++i) {
    seconds += idle[i] ? corrected[i].end - corrected[i].begin : 0;
    increase += idle[i] ? corrected[i].increase : 0;
  }
  if (increase <= settings.idle.corrected_per_second * seconds) return;
  port.add({Verdict::watch, "idle",
            fmt::format("the corrected count rose by {} in {} without traffic",
                        count_text(increase), format_duration(Duration(seconds)))});
}

// Rates in equal stretches, each a median, so that a bad spell is no trend.
std::vector<WeightedPoint> stretches_of(std::span<const readers::Increment> all,
                                        std::size_t count) {
  std::vector<WeightedPoint> stretches;
  count = std::min(count, all.size());
  for (std::size_t i = 0; i < count; ++i) {
    const auto part =
        all.subspan(all.size() * i / count, all.size() * (i + 1) / count - all.size() * i / count);
    // Pooled first, or the median of sparse counts would be zero.
    const std::size_t pool = part.size() / 16 + 1;
    std::vector<double> rates;
    double total = 0;
    for (std::size_t first = 0; first < part.size(); first += pool) {
      double increase = 0, seconds = 0;
      for (const auto& one : part.subspan(first, std::min(pool, part.size() - first))) {
        increase += one.increase;
        seconds += one.end - one.begin;
      }
      rates.push_back(increase / seconds);
      total += increase;
    }
    stretches.push_back(
        {(part.front().begin + part.back().end) / 2, quantile_of(rates, 0.5), total});
  }
  return stretches;
}

struct Rise {
  double factor = 1, seconds = 0;
};

// A steady rise over the last two periods. One that a day's warmth brings and takes away is not.
std::optional<Rise> rise_of(const Increments& all, const Settings& settings, double least_count) {
  constexpr double kSteady = 0.7, kSlack = 0.95;
  const double within = settings.trend.within.count();
  if (all.size() < 2) return std::nullopt;
  const auto recent =
      std::ranges::lower_bound(all, all.back().end - 2 * within, {}, &readers::Increment::end);
  std::vector<WeightedPoint> points = stretches_of({std::min(recent, all.end() - 2), all.end()}, 8);
  if (points.back().weight < least_count) return std::nullopt;
  for (WeightedPoint& point : points) {
    if (!(point.y > 0)) return std::nullopt;
    point = {point.x - all.back().end, std::log(point.y)};
  }
  const LineFit line = fit_line(points);
  const double between = points.back().x - points.front().x;
  const auto count = static_cast<double>(points.size());
  // With few stretches, only the time between their middles is known to have that slope.
  const double span = points.size() < 8 ? between : between * count / (count - 1);
  const double needed = kSlack * std::log(settings.trend.factor);
  if (line.r_squared < kSteady || line.slope * std::min(span, within) < needed) return std::nullopt;
  return Rise{std::exp(line.slope * span), span};
}

Increments as_increments(const readers::Series& gauge) {
  Increments increments;
  if (gauge.clock() == readers::Clock::none) return increments;
  for (const auto [time, value] : gauge.readings()) increments.push_back({time - 1, time, value});
  return increments;
}

}  // namespace

void judge_trend(const Settings& settings, PortDiagnosis& port) {
  const Count* count = corrected_count(*port.port);
  const Increments corrected =
      count != nullptr && amount_of(*count) > 0 ? count->increments() : Increments();
  if (!corrected.empty()) judge_idle(settings, corrected, port);
  const auto rise = corrected.size() > 1
                        ? rise_of(corrected, settings, settings.trend.least_count)
                        : rise_of(as_increments(port.port->pre_fec_ber), settings, 0);
  if (!rise) return;
  const Count* traffic = traffic_count(*port.port);
  const auto load = traffic != nullptr ? rise_of(traffic->increments(), settings, 0) : std::nullopt;
  const bool with_traffic = load && rise->factor < load->factor * settings.trend.factor;
  const bool failing = !with_traffic && Duration(rise->seconds) >= settings.trend.shortest;
  const Duration doubling(rise->seconds / std::log2(rise->factor));
  port.add({failing ? Verdict::bad : Verdict::watch, "trend",
            fmt::format("the corrected rate doubles every {}: it rose {:.1f}-fold in {}{}",
                        format_duration(doubling), rise->factor,
                        format_duration(Duration(rise->seconds)),
                        with_traffic ? ", but so did the traffic" : "")});
}

}  // namespace ringfault::doctor
