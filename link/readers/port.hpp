#pragma once

#include <array>
#include <map>

#include "ringfault/link/readers/series.hpp"

namespace ringfault::readers {

// What tools count, whatever they call it. name_table.cpp lists the tools' names.
enum class Counter : std::uint8_t {
  // The line, at the receiver.
  received_bits,
  codewords,
  corrected_bits,
  corrected_codewords,
  corrected_symbols,
  uncorrectable_codewords,
  // With InfiniBand's port_rcv_errors.
  crc_errors,
  // Those that FEC left, or on a line without it.
  symbol_errors,
  // Malformed frames and faults that the three above leave out.
  line_errors,
  // NVLink sends again what arrives damaged.
  replays,
  link_downs,
  link_recoveries,
  // Frames that a switch or an adapter before this link had marked as damaged.
  stomped_frames,
  // Traffic.
  rx_bytes,
  tx_bytes,
  rx_packets,
  tx_packets,
  // RDMA. The first is seen by the receiver of a lossy path, and the others by its sender.
  out_of_sequence,
  packet_seq_err,
  timeouts,
  retransmissions,
  // The host does not keep up.
  rx_missed,
  out_of_buffer,
  rx_discards,
  // Congestion.
  rx_pause,
  tx_pause,
  ecn_marked,
  cnp_sent,
  cnp_handled,
  transmit_wait,
  // What a switch drops at its input, where some models keep the queues of their outputs. Some also
  // count there what a filter rejects.
  ingress_discards,
  tx_discards,
};
inline constexpr int kCounters = static_cast<int>(Counter::tx_discards) + 1;

// As the enumerator is spelled.
std::string name_of(Counter counter);

// The module's own thresholds. mlxlink's range is that of the alarms.
struct Limits {
  std::optional<double> low_alarm, low_warning, high_warning, high_alarm;
};

// Lanes count from 0 here, whatever the tool does. Readings are as given, plausible or not; no
// light at all is -inf dBm.
struct OpticalLane {
  Series rx_power_dbm, tx_power_dbm, bias_ma;
};

// A flag that the module has raised, such as "rx power low alarm" or "rx los".
struct Alarm {
  std::string name;
  std::optional<int> lane;
};

enum class Medium : std::uint8_t { unknown, copper, optical };

struct Module {
  Medium medium = Medium::unknown;
  // Empty where unknown.
  std::string form, vendor, part, serial;
  Series temperature_c, voltage_v;
  std::vector<OpticalLane> lanes;
  Limits temperature_limits, voltage_limits, rx_power_limits, tx_power_limits, bias_limits;
  // In the latest reading.
  std::vector<Alarm> alarms;
};

// A lane of the line, which need not be one of the module's.
struct Lane {
  Count corrected_bits, corrected_codewords, uncorrectable_codewords;
  Series pre_fec_ber;
};

// Codewords in which `first` to `last` symbols were corrected.
struct Bin {
  int first = 0, last = 0;
  Count codewords;
};

// What the files hold against a port beside its readings. The key is the doctor's rule, with the
// name of the counter if there is one. The value is a sentence.
using Warnings = std::map<std::pair<std::string, std::string>, std::string>;
inline constexpr std::string_view kWarningRules = "advice speed width unknown_counter missing dark";
inline constexpr std::string_view kOneLane = "the InfiniBand link has trained down to one lane";
// In place of a rule, for errors of the layers above the link. They get only a note.
inline constexpr std::string_view kAboveLink = "above_link";

struct Port {
  const Count& operator[](Counter counter) const { return counts[static_cast<int>(counter)]; }
  Count& operator[](Counter counter) { return counts[static_cast<int>(counter)]; }

  bool is_nvlink() const { return device.find("nvlink") != std::string::npos; }

  // "host:device", or the device alone. Unique. A file that names no port lends its own name.
  std::string name;
  std::string host, device;
  std::vector<std::string> files;

  // The nominal rate, without FEC's overhead.
  std::optional<double> bits_per_second;
  std::optional<int> width;
  std::optional<bool> up;
  // As the tool says it; empty if unknown.
  std::string fec;

  // A sum over lanes or bins stands in where the tool gives no total.
  std::array<Count, kCounters> counts;
  std::vector<Lane> lanes;
  // In order. Bins that the files leave out are not here.
  std::vector<Bin> histogram;

  // As the tool reports them; mlxlink's 15E-255 is 0. The loss ratios are SONiC's FLR(O) and
  // FLR(P).
  Series pre_fec_ber, pre_fec_ber_max, post_fec_ber, frame_loss_ratio, predicted_frame_loss_ratio;
  // The most symbols corrected in one codeword.
  Series worst_bin;
  // The time that the latest totals cover.
  std::optional<double> seconds_since_clear;

  Module module;
  Warnings warnings;

  // From the map. The other end of the cable is a port's name, though perhaps of none that was
  // read.
  std::string peer, cable;
  // From the map, or else the first recording.
  std::vector<int> ranks;
  bool peer_has_ranks = false;
};

}  // namespace ringfault::readers
