#include <algorithm>

#include "ringfault/link/readers/evidence.hpp"

namespace ringfault::readers {

const char* name_of(Counter counter) {
  static constexpr std::array<const char*, kCounters> kNames{
      "received_bits",     "codewords",
      "corrected_bits",    "corrected_codewords",
      "corrected_symbols", "uncorrectable_codewords",
      "crc_errors",        "symbol_errors",
      "link_downs",        "link_recoveries",
      "rx_bytes",          "tx_bytes",
      "rx_packets",        "tx_packets",
      "out_of_sequence",   "packet_seq_err",
      "timeouts",          "retransmissions",
      "rx_missed",         "out_of_buffer",
      "rx_discards",       "rx_pause",
      "tx_pause",          "ecn_marked",
      "cnp_sent",          "cnp_handled",
      "transmit_wait",     "tx_discards"};
  return kNames[static_cast<int>(counter)];
}

const Port* Evidence::port(std::string_view name) const {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end() ? nullptr : &*found;
}

}  // namespace ringfault::readers
