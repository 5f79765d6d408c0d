#include "ringfault/link/doctor/ber_history.hpp"

#include <cmath>
#include <map>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/model/line.hpp"

namespace ringfault::doctor {
namespace {

// What `count` gained in each interval, at its rate in the middle of it; 0 where that is unknown.
std::vector<double> gains_during(const std::vector<readers::Increment>& intervals,
                                 const Count& count) {
  const std::vector<readers::Increment> own = count.increments();
  std::vector<double> gains;
  auto beside = own.begin();
  for (const auto& [begin, end, increase] : intervals) {
    const double middle = (begin + end) / 2;
    while (beside != own.end() && beside->end < middle) ++beside;
    const bool known = beside != own.end() && beside->begin < middle;
    gains.push_back(known ? beside->increase * (end - begin) / (beside->end - beside->begin) : 0);
  }
  return gains;
}

// From the same counters as the port's mean.
std::vector<readers::Increment> wrong_bits_of(const readers::Port& port) {
  for (const Counter counter : {Counter::corrected_bits, Counter::corrected_symbols}) {
    if (rate_of(port[counter])) return port[counter].increments();
  }
  std::vector<readers::Increment> wrong;
  for (const readers::Bin& bin : port.histogram) {
    if (bin.first == 0 || !rate_of(bin.codewords)) continue;
    if (wrong.empty()) {
      wrong = bin.codewords.increments();
      for (readers::Increment& interval : wrong) interval.increase = 0;
    }
    const std::vector<double> gains = gains_during(wrong, bin.codewords);
    for (std::size_t i = 0; i < wrong.size(); ++i) wrong[i].increase += bin.first * gains[i];
  }
  return wrong.empty() ? port[Counter::corrected_codewords].increments() : wrong;
}

}  // namespace

std::vector<BerSample> counted_bers(const readers::Port& port, std::optional<double> speed) {
  const std::vector<readers::Increment> wrong = wrong_bits_of(port);
  const bool in_bits = rate_of(port[Counter::received_bits]) > 0;
  const bool in_codewords = counts_all_codewords(port) && rate_of(port[Counter::codewords]) > 0;
  const std::vector<double> gains =
      gains_during(wrong, port[in_bits ? Counter::received_bits : Counter::codewords]);
  std::vector<BerSample> samples;
  for (std::size_t i = 0; i < wrong.size(); ++i) {
    const double seconds = wrong[i].end - wrong[i].begin;
    double bits = port.up != false ? speed.value_or(0) * seconds : 0;
    if (in_bits || in_codewords) bits = gains[i] * (in_bits ? 1 : link::kCodewordBits);
    if (bits > 0 && wrong[i].increase <= bits)
      samples.push_back({wrong[i].increase, bits, seconds});
  }
  return samples;
}

std::vector<BerSample> reported_bers(const readers::Port& port) {
  std::vector<readers::Reading> readings = port.pre_fec_ber.readings();
  bool timed = port.pre_fec_ber.clock() != readers::Clock::none;
  if (readings.empty()) {
    // By time, or without a clock by the place before the last reading.
    std::map<double, BerSample> sums;
    const auto width = static_cast<std::size_t>(std::max(0, port.width.value_or(0)));
    for (std::size_t lane = 0; lane < port.lanes.size() && (width == 0 || lane < width); ++lane) {
      const readers::Series& series = port.lanes[lane].pre_fec_ber;
      auto place = -static_cast<double>(series.size());
      for (const auto [time, value] : series.readings()) {
        timed = !std::isnan(time);
        BerSample& sum = sums[timed ? time : ++place];
        sum.wrong += value;
        ++sum.bits;
      }
    }
    for (const auto& [time, sum] : sums) readings.push_back({time, sum.ber()});
  }
  std::vector<BerSample> samples;
  for (std::size_t i = 0; i < readings.size(); ++i) {
    const double since_last = i > 0 ? readings[i].time - readings[i - 1].time : 0;
    if (std::isfinite(readings[i].value))
      samples.push_back({readings[i].value, 1, timed ? since_last : HUGE_VAL});
  }
  return samples;
}

std::span<const BerSample> latest_of(std::span<const BerSample> samples, Duration window) {
  std::size_t first = samples.size();
  for (double seconds = 0; first > 0 && seconds < window.count();)
    seconds += samples[--first].seconds;
  return samples.subspan(first);
}

BerSample sum_of(std::span<const BerSample> samples) {
  BerSample sum;
  for (const BerSample& one : samples)
    sum = {sum.wrong + one.wrong, sum.bits + one.bits, sum.seconds + one.seconds};
  return sum;
}

}  // namespace ringfault::doctor
