#include <fmt/core.h>

#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/ber_history.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/rules.hpp"

namespace ringfault::doctor {
namespace {

Verdict band_of(double ber, const Settings& settings) {
  if (ber > settings.ber.hurts * (1 + settings.ber.margin)) return Verdict::bad;
  return ber > 0 && ber >= settings.ber.clean ? Verdict::watch : Verdict::clean;
}

struct BerFigure {
  double ber = 0;
  // As in the JSON, and as it is said after the number.
  std::string_view basis;
  std::string words;
};

// One short reading that is over does not make a port bad.
BerFigure forgiving_a_spike(BerFigure figure, std::span<const BerSample> samples,
                            const Settings& settings) {
  constexpr double kMostOfTheBits = 0.6;
  if (samples.empty() || band_of(figure.ber, settings) != Verdict::bad) return figure;
  const auto worst = std::ranges::max_element(samples, {}, &BerSample::ber);
  const BerSample all = sum_of(samples);
  const double rest = BerSample{all.wrong - worst->wrong, all.bits - worst->bits}.ber();
  if (band_of(samples.back().ber(), settings) == Verdict::bad ||
      worst->bits > kMostOfTheBits * all.bits || band_of(rest, settings) == Verdict::bad)
    return figure;
  return {std::max(0.0, rest), figure.basis, figure.words + " but for one reading"};
}

// The mean, unless the latest window is in a worse band.
BerFigure figure_of(double mean, std::span<const BerSample> samples, const Settings& settings) {
  if (samples.size() < 2) return {mean, "mean", ""};
  const BerFigure whole = forgiving_a_spike({mean, "mean", " on average"}, samples, settings);
  const std::span<const BerSample> window = latest_of(samples, settings.ber.window);
  const BerSample sum = sum_of(window);
  const std::string words = window.size() > 1
                                ? " in the last " + format_duration(Duration(sum.seconds))
                                : " at the last reading";
  const BerFigure latest = forgiving_a_spike({sum.ber(), "latest", words}, window, settings);
  return band_of(latest.ber, settings) > band_of(whole.ber, settings) ? latest : whole;
}

// The same for what a tool reports. A few such readings are snapshots, of which the last counts.
BerFigure reported_figure_of(std::span<const BerSample> samples, const Settings& settings) {
  constexpr std::size_t kEnoughForMean = 10;
  const BerFigure figure = figure_of(sum_of(samples).ber(), samples, settings);
  const BerFigure last{samples.back().ber(), "latest",
                       samples.size() > 1 ? " at the last reading" : ""};
  return samples.size() < kEnoughForMean &&
                 band_of(last.ber, settings) >= band_of(figure.ber, settings)
             ? last
             : figure;
}

// Counts between readings come first, then what the tool reports, then lifetime totals.
std::optional<BerFigure> ber_at(std::optional<double> speed, const readers::Port& port,
                                const Settings& settings, std::vector<BerSample>& samples) {
  if (const auto mean = ber_between_readings(port, speed)) {
    samples = counted_bers(port, speed);
    return figure_of(*mean, samples, settings);
  }
  samples = reported_bers(port);
  if (!samples.empty()) return reported_figure_of(samples, settings);
  if (const auto ber = lifetime_ber(port, speed)) return BerFigure{*ber, "lifetime", ""};
  return std::nullopt;
}

void judge_peak(const Settings& settings, std::span<const BerSample> samples, PortDiagnosis& port) {
  double peak =
      std::max(highest_of(port.port->pre_fec_ber_max), highest_of(port.port->pre_fec_ber));
  double seconds = 0;
  for (const BerSample& sample : samples) {
    peak = std::max(peak, sample.ber());
    if (band_of(sample.ber(), settings) == Verdict::bad) seconds += sample.seconds;
  }
  if (band_of(peak, settings) != Verdict::bad) return;
  port.high_peak_ber = true;
  std::string text = "pre-FEC BER has reached " + ratio_text(peak);
  if (seconds > 0 && std::isfinite(seconds)) {
    text += fmt::format(", and was above {} for {}", ratio_text(settings.ber.hurts),
                        format_duration(Duration(seconds)));
  }
  port.add({Verdict::watch, "ber", text});
}

}  // namespace

void judge_ber(const Settings& settings, PortDiagnosis& port) {
  std::vector<BerSample> samples;
  auto figure = ber_at(speed_of(*port.port, settings), *port.port, settings, samples);
  // Without a speed it is at least what it would be on the fastest link, which clears no port.
  const bool is_bound = !figure;
  if (is_bound) figure = ber_at(settings.fastest_bits_per_second, *port.port, settings, samples);
  const Verdict band = figure ? band_of(figure->ber, settings) : Verdict::unknown;
  if (figure && is_bound) {
    port.least_pre_fec_ber = figure->ber;
    figure->words += " at any speed";
  } else if (figure) {
    port.examined();
    port.pre_fec_ber = figure->ber;
    port.pre_fec_ber_basis = figure->basis;
  }
  if (figure && band > Verdict::clean) {
    // Errors that FEC corrects cost nothing.
    const Count* losses = loss_count(*port.port);
    const bool lossless = losses != nullptr && amount_of(*losses) == 0 && !losses->saturated;
    port.high_ber = port.high_peak_ber = band == Verdict::bad;
    port.add({lossless ? Verdict::watch : band, "ber",
              fmt::format("pre-FEC BER {}{}{}, {}{}", is_bound ? "at least " : "",
                          ratio_text(figure->ber), figure->words,
                          band == Verdict::bad
                              ? "above " + ratio_text(settings.ber.hurts)
                              : "where clean is under " + ratio_text(settings.ber.clean),
                          port.high_ber && lossless ? ", but nothing is lost" : "")});
  }
  if (band != Verdict::bad) judge_peak(settings, samples, port);
}

}  // namespace ringfault::doctor
