#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <utility>

#include "ringfault/link/model/line.hpp"

namespace ringfault::link {

// Bin k counts the codewords in which k symbols were corrected.
inline constexpr int kHistogramBins = kCorrectableSymbols + 1;

// What a port counts. The errors of a link show at the port that it ends in, and their cure at the
// port that it leaves. Doubles, since a simulated year overflows an integer.
struct PortCounters {
  // Of what it receives.
  std::array<double, kHistogramBins> histogram{};
  double corrected_bits = 0;
  double uncorrectable_codewords = 0;
  double crc_errors = 0;
  double out_of_sequence = 0;
  // No real port knows this one: frames that were wrong, and passed every check.
  double undetected_frames = 0;

  // Of what it sends.
  double packet_seq_err = 0;
  double timeouts = 0;
  double resent_frames = 0;
  // Messages on which it ran out of retries.
  double failures = 0;
  double stall_seconds = 0;

  static constexpr auto received() {
    using Field = std::pair<const char*, double PortCounters::*>;
    return std::array{Field{"corrected_bits", &PortCounters::corrected_bits},
                      Field{"uncorrectable_codewords", &PortCounters::uncorrectable_codewords},
                      Field{"crc_errors", &PortCounters::crc_errors},
                      Field{"out_of_sequence", &PortCounters::out_of_sequence},
                      Field{"undetected_frames", &PortCounters::undetected_frames}};
  }
  static constexpr auto sent() {
    using Field = std::pair<const char*, double PortCounters::*>;
    return std::array{Field{"packet_seq_err", &PortCounters::packet_seq_err},
                      Field{"timeouts", &PortCounters::timeouts},
                      Field{"resent_frames", &PortCounters::resent_frames},
                      Field{"failures", &PortCounters::failures},
                      Field{"stall_seconds", &PortCounters::stall_seconds}};
  }

  double corrected_codewords() const {
    return std::accumulate(histogram.begin() + 1, histogram.end(), 0.0);
  }
  double codewords() const {
    return histogram[0] + corrected_codewords() + uncorrectable_codewords;
  }

  // Each takes its own side of what happened on a link.
  void add_received(const PortCounters& link, double times = 1) {
    for (int bin = 0; bin < kHistogramBins; ++bin) histogram[bin] += times * link.histogram[bin];
    for (const auto& [name, field] : received()) this->*field += times * link.*field;
  }
  void add_sent(const PortCounters& link, double times = 1) {
    for (const auto& [name, field] : sent()) this->*field += times * link.*field;
  }

  // visit(name, value) for all but the histogram.
  template <class Visit>
  void for_each(const Visit& visit) const {
    visit("codewords", codewords());
    visit("corrected_codewords", corrected_codewords());
    for (const auto& [name, field] : received()) visit(name, this->*field);
    for (const auto& [name, field] : sent()) visit(name, this->*field);
  }
};

}  // namespace ringfault::link
