#include <fmt/core.h>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/rules.hpp"
#include "ringfault/link/model/histogram.hpp"

namespace ringfault::doctor {
namespace {

// As `link fec --histogram` does. A line through a few codewords would say nothing.
std::optional<double> extrapolated_loss(const readers::Port& port) {
  constexpr double kFewestCorrected = 100;
  constexpr int kLastBinSummed = 20;
  link::Histogram histogram;
  for (const readers::Bin& bin : port.histogram) {
    if (bin.first != bin.last || bin.first >= link::kHistogramBins) return std::nullopt;
    histogram.bins[bin.first] = amount_of(bin.codewords).value_or(0);
  }
  if (histogram.bins[0] == 0 || histogram.codewords() - histogram.bins[0] < kFewestCorrected)
    return std::nullopt;
  const auto fit = link::TailFit::of(histogram);
  if (!fit || fit->slope >= 0) return std::nullopt;
  double loss = 0;
  for (int bin = link::kHistogramBins; bin <= kLastBinSummed; ++bin) loss += fit->share_of(bin);
  return std::min(loss, 1.0);
}

// `values` is by lane. `least` is the smallest that means something, and stands in for a zero.
bool judge_lane_values(const std::vector<double>& values, double least, double ratio,
                       std::string_view noun, PortDiagnosis& port) {
  const auto worst = std::ranges::max_element(values);
  double next = 0;
  for (const double& value : values) next = &value == &*worst ? next : std::max(next, value);
  const auto lane = static_cast<int>(worst - values.begin());
  // A narrow link uses the first lanes, and the others stay at zero.
  const bool others_in_use = next > 0 || lane > 0 || port.port->width > 1;
  if (*worst == 0 || *worst < least || *worst < ratio * next || !others_in_use) return false;
  port.add({Verdict::watch, "lane",
            next > 0 ? fmt::format("lane {} has {} times the {} of any other", lane,
                                   count_text(*worst / next), noun)
                     : fmt::format("only lane {} has {}", lane, noun),
            lane});
  return true;
}

}  // namespace

void judge_histogram(const Settings& settings, PortDiagnosis& port) {
  int worst = static_cast<int>(std::min(highest_of(port.port->worst_bin), 1e3));
  double in_tail = 0;
  for (const readers::Bin& bin : port.port->histogram) {
    const double codewords = amount_of(bin.codewords).value_or(0);
    if (codewords > 0) worst = std::max(worst, bin.first);
    if (bin.first >= settings.histogram.watch_bin) in_tail += codewords;
  }
  if (worst >= settings.histogram.watch_bin) {
    port.add({Verdict::watch, "histogram",
              fmt::format("the FEC histogram reaches bin {} of 15{}", worst,
                          in_tail > 0 ? fmt::format(", with {} from bin {} on", count_text(in_tail),
                                                    settings.histogram.watch_bin)
                                      : "")});
  }
  port.modelled_loss_ratio = extrapolated_loss(*port.port);
  if (!port.modelled_loss_ratio)
    port.modelled_loss_ratio = port.port->predicted_frame_loss_ratio.last();
  const double loss = port.modelled_loss_ratio.value_or(0);
  if (loss <= settings.histogram.loss_ratio) return;
  // An extrapolation can be far off, so a count of the losses themselves outranks it.
  port.add(
      {loss_count(*port.port) == nullptr ? Verdict::bad : Verdict::watch, "modelled_loss",
       fmt::format("the histogram's tail extrapolates to a loss ratio of {}", ratio_text(loss))});
}

// Uneven lanes never make a port bad, since a healthy PAM4 port has shown 144 times the errors on
// one lane.
void judge_lanes(const Settings& settings, PortDiagnosis& port) {
  const std::vector<readers::Lane>& lanes = port.port->lanes;
  const auto judge = [&](const auto& value_of, double least, std::string_view noun) {
    std::vector<double> values;
    int known = 0;
    for (const readers::Lane& lane : lanes) {
      const std::optional<double> value = value_of(lane);
      values.push_back(value.value_or(0));
      known += value ? 1 : 0;
    }
    return known > 1 && judge_lane_values(values, least, settings.lanes.ratio, noun, port);
  };
  using readers::Lane;
  for (const auto& [field, noun] :
       {std::pair(&Lane::uncorrectable_codewords, "uncorrectable codewords"),
        std::pair(&Lane::corrected_bits, "corrected bits"),
        std::pair(&Lane::corrected_codewords, "corrected codewords")}) {
    const auto amount = [member = field](const Lane& lane) { return amount_of(lane.*member); };
    if (judge(amount, settings.lanes.least_count, noun)) return;
  }
  const auto last = [](const Lane& lane) { return lane.pre_fec_ber.last(); };
  const auto peak = [](const Lane& lane) {
    return lane.pre_fec_ber.empty() ? std::nullopt : std::optional(highest_of(lane.pre_fec_ber));
  };
  if (!judge(last, settings.ber.clean, "error rate"))
    judge(peak, settings.ber.clean, "peak error rate");
}

}  // namespace ringfault::doctor
