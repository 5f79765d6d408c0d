#include <unordered_map>

#include "ringfault/link/readers/input/tokens.hpp"
#include "ringfault/link/readers/names.hpp"

namespace ringfault::readers {
namespace {

// In the order of Counter. A row has our own name, and then the best source first: the port's count
// before the driver's. node_exporter's names have rx and tx for "received" and "transmitted".
// A name behind "switch:" is too general to count anywhere but in a switch's output. A name
// behind "fabric:" is in no file, and keeps the readings of InfiniBand's lists of links apart.
constexpr std::array<std::pair<Counter, std::string_view>, kCounters> kCounterNames{{
    {Counter::received_bits,
     "received_bits rx_bits_phy phy_received_bits bit_periods rx_bits switch:phy_received_bits"},
    {Counter::codewords, "codewords fec_codewords total_codewords fec_total_blocks"},
    {Counter::corrected_bits,
     "corrected_bits rx_corrected_bits_phy rx_err_phy raw_physical_errors fec_corrected_bits "
     "phy_corrected_bits bit_errors rx_corrected_bits switch:phy_raw_errors"},
    {Counter::corrected_codewords,
     "corrected_codewords corrected_blocks fec_corr rx_fec_corrected_blocks fec_corrected_blocks "
     "fec_corrected_codewords fec_corrected fec_correctable_frames "
     "sai_port_stat_if_in_fec_correctable_frames corrected correctable corrected_errors "
     "correctable_errors fec_corrected_errors fec_correctable_errors correctable_codewords "
     "correctable_blocks fec_correctable_blocks fec_correctable port_fec_correctable_block_ctr "
     "fec_correctable_block_ctr switch:fec_ccw_count"},
    {Counter::corrected_symbols,
     "corrected_symbols fec_symbol_err fec_symbol_errors sai_port_stat_if_in_fec_symbol_errors "
     "port_fec_corrected_symbol_ctr"},
    {Counter::uncorrectable_codewords,
     "uncorrectable_codewords uncorrectable_blocks fec_uncorr effective_physical_errors "
     "rx_fec_uncorrectable_blocks fec_uncorrectable_blocks fec_uncorrectable_codewords "
     "fec_uncorrectable fec_uncorrected fec_uncorrectable_frames "
     "sai_port_stat_if_in_fec_not_correctable_frames uncorrected_codewords uncorrected_blocks "
     "uncorrectable uncorrected uncorrectable_errors uncorrected_errors fec_uncorrectable_errors "
     "fec_uncorrected_errors fec_uncorrected_blocks fec_uncorrected_codewords effective_errors "
     "port_fec_uncorrectable_block_ctr fec_uncorrectable_block_ctr switch:effective_errors "
     "switch:fec_nccw_count"},
    {Counter::crc_errors,
     "crc_errors rx_crc_errors_phy port_rx_crc_errors rx_crc_errors_nic rx_fcs_err_frames "
     "eth_mac_framechecksequenceerrors frames_rx_bad_fcs port_rcv_errors port_errors_rx "
     "rx_crc_errors rx_fcs_errors fcs_errors crc rcv_errors port_rx_bad rx_eth_crc_err "
     "hw_if_in_dot3_frame_errors switch:fcs switch:fcs_err switch:fcs_errors switch:crc_fcs "
     "switch:crc "
     "switch:crc_align_errors switch:input_crc_errors"},
    {Counter::symbol_errors,
     "symbol_errors rx_pcs_symbol_err_phy rx_symbol_err_phy rx_pcs_symbol_err "
     "eth_phy_symbolerrorduringcarrier symbol_error symbol_error_counter "
     "rx_alignment_symbol_errors illegal_bytes_nic switch:symbol switch:symbol_err "
     "switch:symbol_errors"},
    {Counter::line_errors,
     "line_errors local_link_integrity_errors link_integrity_errors "
     "excessive_buffer_overrun_errors exc_buf_overrun_errors port_local_physical_errors "
     "port_malformed_pkt_errors malformed_packet_errors rx_general_errors "
     "link_recovery_failed_events mac_local_faults_nic mac_remote_faults_nic rx_fragments_nic "
     "rx_undersize_nic rx_jabber_nic rx_align_err_frames rx_runt_frames rx_undrsz_frames "
     "rx_jbr_frames switch:align switch:align_err switch:alignment switch:alignment_errors "
     "switch:runts switch:undersize switch:undersize_errors switch:short_frame "
     "switch:jabber_errors switch:jabber_frames switch:fragment_frames switch:framing_errors "
     "switch:code_violations switch:errored_blocks switch:pcs_err_blocks switch:rx switch:rx_err "
     "switch:rcv_err switch:input_error switch:input_errors switch:total_errors"},
    {Counter::replays, "replays replay_errors"},
    {Counter::link_downs,
     "link_downs link_down_events_phy link_down_counter link_down_events link_downed "
     "carrier_down_count carrier_down_changes link_downed_counter link_state_changes "
     "switch:carrier_transitions switch:interface_resets"},
    {Counter::link_recoveries,
     "link_recoveries link_error_recovery_counter link_error_recovery link_recovers "
     "recovery_errors total_link_recovery_events link_recovery_successful_events"},
    {Counter::stomped_frames,
     "stomped_frames port_rcv_remote_physical_errors rcv_remote_phys_errors rx_remote_errors "
     "switch:stomped_crc"},
    {Counter::rx_bytes,
     "rx_bytes rx_bytes_phy port_rcv_data port_data_rx_bytes eth_mac_octetsreceivedok "
     "rx_rdma_ucast_bytes rcv_data rx_bytes_nic port_rx_bytes hw_if_in_octets switch:inoctets"},
    {Counter::tx_bytes,
     "tx_bytes tx_bytes_phy port_xmit_data port_data_tx_bytes eth_mac_octetstransmittedok "
     "tx_rdma_ucast_bytes xmt_data tx_bytes_nic port_tx_bytes hw_if_out_octets switch:outoctets"},
    {Counter::rx_packets,
     "rx_packets rx_packets_phy port_rcv_packets port_packets_rx rx_rdma_ucast_pkts rx_ok "
     "port_rcv_pkts rcv_pkts rx_total_frames port_rx_packets rx_pkts hw_if_in_ucast_pkts "
     "switch:rx_ok"},
    {Counter::tx_packets,
     "tx_packets tx_packets_phy port_xmit_packets port_packets_tx tx_rdma_ucast_pkts tx_ok "
     "port_xmit_pkts xmt_pkts tx_total_frames port_tx_packets tx_pkts hw_if_out_ucast_pkts "
     "switch:tx_ok"},
    {Counter::out_of_sequence,
     "out_of_sequence out_of_sequence_packets resp_rx_outouf_seq oos_drop_count"},
    {Counter::packet_seq_err,
     "packet_seq_err packet_sequence_errors req_rx_pkt_seq_err seq_err_naks_rcvd"},
    {Counter::timeouts,
     "timeouts local_ack_timeout_err local_ack_timeout_errors tx_rdma_ack_timeout to_retransmits "
     "retrans_timeout_events"},
    {Counter::retransmissions,
     "retransmissions roce_adp_retrans roce_adp_retransmits tx_rdma_retx_pkts retrans_pkts"},
    {Counter::rx_missed,
     "rx_missed rx_missed_errors rx_dropped_nic port_rx_overflow rx_drops_no_pbuf"},
    {Counter::out_of_buffer,
     "out_of_buffer rx_out_of_buffer out_of_buffer_drops resp_rx_outof_buf rx_no_buffer_count "
     "rx_total_ring_discards queue_discards rx_drops_no_frags port_rx_nodesc_drops"},
    {Counter::rx_discards,
     "rx_discards rx_discards_phy port_rx_dropped port_discards_rx rx_drp rx_drops "
     "rx_stat_discard switch:rx_drp"},
    {Counter::rx_pause,
     "rx_pause rx_pause_ctrl_phy rx_pause_frames rx_global_pause rx_flow_control_xoff "
     "pause_frames link_xoff_rx_nic port_rx_pause hw_if_in_pause_pkt "
     "switch:pause_input switch:rx_pause "
     "switch:mac_pause_frames"},
    {Counter::tx_pause,
     "tx_pause tx_pause_ctrl_phy tx_pause_frames tx_global_pause tx_flow_control_xoff "
     "link_xoff_tx_nic port_tx_pause tx_pauseframes hw_if_out_pause_pkt "
     "switch:pause_output switch:tx_pause"},
    {Counter::ecn_marked,
     "ecn_marked np_ecn_marked_roce_packets np_ecn_marked_roce_packets_rx rx_rdma_ecn_pkts"},
    {Counter::cnp_sent, "cnp_sent np_cnp_sent np_cnp_packets_sent tx_rdma_cnp_pkts"},
    {Counter::cnp_handled, "cnp_handled rp_cnp_handled rp_cnp_packets_handled rx_rdma_cnp_pkts"},
    {Counter::transmit_wait, "transmit_wait port_xmit_wait port_tx_wait tx_wait xmt_wait"},
    {Counter::ingress_discards,
     "ingress_discards hw_if_in_buffer_drops hw_if_in_discards "
     "switch:indiscards switch:input_discards switch:input_discard "
     "switch:input_discard_includes_acl_drops switch:input_drops"},
    {Counter::tx_discards,
     "tx_discards tx_discards_phy port_xmit_discards port_discards_tx tx_drp port_xmit_discard "
     "xmt_discards hw_if_out_q_drops hw_if_out_discards "
     "switch:outdiscards switch:output_discard switch:output_discards switch:tx_drp "
     "switch:output_drops"},
}};

constexpr std::array<std::pair<Quantity, std::string_view>, 18> kGaugeNames{{
    {Quantity::pre_fec_ber,
     "pre_fec_ber raw_physical_ber fec_pre_ber prefec_ber raw_ber ber switch:raw_ber"},
    {Quantity::pre_fec_ber_max, "pre_fec_ber_max fec_pre_ber_max"},
    {Quantity::post_fec_ber,
     "post_fec_ber effective_physical_ber fec_post_ber postfec_ber effective_ber symbol_ber "
     "switch:effective_ber switch:symbol_ber"},
    {Quantity::frame_loss_ratio, "frame_loss_ratio flr_o fec_flr"},
    {Quantity::predicted_frame_loss_ratio,
     "predicted_frame_loss_ratio flr_p_accuracy flr_p fec_flr_predicted"},
    {Quantity::worst_bin, "worst_bin fec_max_t"},
    {Quantity::bits_per_second,
     "bits_per_second speed speed_gbps speed_mbps speed_bytes_per_second rate_bytes_per_second "
     "speed_bytes speed_gigabytes_per_second"},
    {Quantity::width, "width"},
    {Quantity::up,
     "link_up up oper_status link_state state status oper_state operstate link_status "
     "fabric:link_up"},
    {Quantity::seconds_since_clear, "seconds_since_clear time_since_last_clear_min"},
    {Quantity::optical, "module_optical"},
    {Quantity::rx_los, "rx_los rx_loss_of_signal"},
    {Quantity::tx_fault, "tx_fault"},
    {Quantity::temperature_c,
     "temperature_c module_temperature module_temperature_measurement temperature_celsius "
     "module_temperature_c module_temperature_celsius temperature temp_c temp"},
    {Quantity::voltage_v,
     "voltage_v module_voltage module_voltage_measurement voltage_mv voltage_volts voltage"},
    {Quantity::rx_power_dbm,
     "rx_power_dbm rx_power_current_dbm rcvr_signal_avg_optical_power "
     "receiver_signal_average_optical_power rcvr_signal_oma receiver_signal_oma laser_rx_power "
     "rx_power rx_dbm rx_power_mw"},
    {Quantity::tx_power_dbm,
     "tx_power_dbm tx_power_current_dbm transmit_avg_optical_power laser_output_power "
     "laser_tx_power tx_power tx_dbm tx_power_mw"},
    {Quantity::bias_ma,
     "bias_ma bias_current_ma laser_tx_bias_current laser_bias_current tx_bias_ma tx_bias "
     "bias_amperes"},
}};

// InfiniBand counts data in words of four bytes.
constexpr std::array<std::pair<double, std::string_view>, 8> kScales{
    {{4, "port_rcv_data port_xmit_data rcv_data xmt_data"},
     {8e9, "speed_gigabytes_per_second"},
     {1e9, "speed_gbps"},
     {1e6, "speed_mbps"},
     {8, "speed_bytes_per_second rate_bytes_per_second speed_bytes"},
     {60, "time_since_last_clear_min"},
     {1e-3, "voltage_mv"},
     {1e3, "bias_amperes"}}};

// InfiniBand's PortCounters stop at the top of their width.
constexpr std::array<std::pair<double, std::string_view>, 3> kCeilings{
    {{0xFF,
      "link_downed link_downed_counter link_recovers link_error_recovery link_down_counter "
      "link_error_recovery_counter"},
     {0xFFFF,
      "symbol_error symbol_error_counter rcv_errors port_xmit_discard xmt_discards "
      "port_rcv_remote_physical_errors port_rcv_errors port_errors_rx port_xmit_discards "
      "port_discards_tx"},
     {0xFFFFFFFF, "port_xmit_wait port_tx_wait port_rcv_data port_xmit_data"}}};

constexpr std::array<std::pair<Quirk, std::string_view>, 3> kQuirks{
    {{Quirk::counts_boot, "carrier_down_count carrier_down_changes"},
     {Quirk::counts_state_changes,
      "link_state_changes switch:carrier_transitions switch:interface_resets"},
     {Quirk::repeats_crc_errors, "switch:stomped_crc"}}};

using NameTable = std::unordered_map<std::string_view, MetricInfo>;

void add_names(NameTable& table, MetricInfo::Subject subject, const Words& names) {
  int choice = 0;
  for (const std::string_view name : names) {
    MetricInfo meaning{
        .subject = subject, .name = name, .choice = choice++, .milliwatts = name.ends_with("_mw")};
    // These are our names, but also the driver's, which misses RDMA's traffic.
    if (is_one_of(name, "rx_bytes tx_bytes rx_packets tx_packets")) meaning.choice = 99;
    for (const auto& [scale, scaled] : kScales)
      meaning.scale = is_one_of(name, scaled) ? scale : meaning.scale;
    for (const auto& [ceiling, capped] : kCeilings)
      meaning.ceiling += is_one_of(name, capped) ? ceiling * meaning.scale : 0;
    for (const auto& [quirk, having] : kQuirks)
      meaning.quirk = is_one_of(name, having) ? quirk : meaning.quirk;
    meaning.name.remove_prefix(name.find(':') + 1);
    table.emplace(name, meaning);
  }
}

NameTable make_name_table() {
  NameTable table;
  for (const auto& [counter, names] : kCounterNames)
    add_names(table, {.counter = counter}, parts_of(names));
  for (const auto& [quantity, names] : kGaugeNames)
    add_names(table, {.quantity = quantity}, parts_of(names));
  return table;
}

}  // namespace

std::string name_of(Counter counter) {
  const std::string_view names = kCounterNames[static_cast<int>(counter)].second;
  return std::string(names.substr(0, names.find(' ')));
}

const MetricInfo* plain_metric_of(std::string_view key) {
  static const NameTable table = make_name_table();
  const auto found = table.find(key);
  return found == table.end() ? nullptr : &found->second;
}

}  // namespace ringfault::readers
