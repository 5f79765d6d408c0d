#include "ringfault/link/readers/error_words.hpp"

#include <algorithm>

#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {
namespace {

// The words of counters that rise on a healthy port, without their digits.
constexpr std::string_view kRoutineWords =
    // Traffic, and its kinds and sizes.
    "rx tx rxq txq rcv xmit received transmitted xmitted sent in out to of total good ok port "
    "vport phy nic mac eth ether rmon stat stats packet packets pkt pkts frame frames byte bytes b "
    "octets pktsto data unicast multicast broadcast ucast mcast bcast vlan tagged size big max "
    "jumbo "
    "oversize "
    "bits bps pps util loopback node ethtool info lt xx giants hw if soft vl qp plr blocks "
    // Flow control and congestion.
    "pause ctrl control global prio priority pri pfc cos tc ena duration us transition transitions "
    "ecn mark marked cong congst cnp cnps np rp handled ignored discard discards drop drops "
    "dropped drp ovr missed "
    // The driver's queues and offloads.
    "queue ring ch q events poll arm aff change force irq irqs eq rearm cq cqes stopped wake "
    "restart busy more nop cache reuse full empty waive pp recycle cached released ref hold "
    "release mpwqe filler blks strides umr tso gso gro lro tpa aborts inner added removed skbs "
    "match large hds nodata nosplit split steer linearize linearized forwarded buffer passed "
    "threshold arfs add ptp sw "
    "doorbells kicks merge bursts pushes pio cb dp di cnt napi comp copybreak admin submitted "
    "completed cmd interface up wakeup stop llq copy address filtered controlframes pauseframes "
    "lsd msd "
    // RDMA.
    "rdma roce req resp request requests response read write atomic send recv wrs dct connect "
    "lifespan ifindex dup duplicate adp retrans retx slow trans ccl cts outouf active qps cqs mrs "
    "pds ahs srqs mws watermark";

// The words that place a counter above the link, whatever else its name says.
constexpr std::string_view kAboveLinkWords =
    "csum checksum tcp udp ip l4 cqe wqe compl dma xdp xsk tls ipsec psp alloc buf buff page pci "
    "fifo over storm relay constraint access mr protection timeout seq nak range xon xoff fdir die "
    "allowance mapping looping length";

bool is_routine_word(std::string_view word) {
  std::string letters(word);
  std::erase_if(letters, is_digit);
  return letters.empty() || is_one_of(letters, kRoutineWords);
}

}  // namespace

std::string words_in(std::string_view text) {
  const auto is_upper = [&](std::size_t i) { return text[i] >= 'A' && text[i] <= 'Z'; };
  const auto is_lower = [&](std::size_t i) {
    return i < text.size() && is_letter(text[i]) && !is_upper(i);
  };
  std::string parted;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (i > 0 && is_upper(i) && (is_lower(i - 1) || is_lower(i + 1))) parted += ' ';
    parted += text[i];
  }
  return key_of(parted);
}

bool has_any_word(std::string_view key, std::string_view words) {
  return std::ranges::any_of(parts_of(key, "_"),
                             [&](std::string_view word) { return is_one_of(word, words); });
}

bool seems_to_count_errors(std::string_view name) {
  constexpr std::string_view kWords =
      "ber exceeded fault faults illegal bad replay replays downed flap flaps fragments undersize "
      "runt "
      "runts jabber jabbers";
  const std::string key = words_in(name) + "_";
  // As in mlxlink's "amBER Version".
  if (has_any_word(key, "version")) return false;
  // Drivers also join these to other words, as in "rxcrcerrs".
  for (const char* part :
       {"error", "err_", "errs_", "crc", "fcs", "uncorr", "corrupt", "link_down"}) {
    if (has(key, part)) return true;
  }
  return has_any_word(key, kWords);
}

bool may_count_link_faults(std::string_view name) {
  const std::string key = words_in(name);
  if (has_any_word(key, "module pcs fec lane crc fcs")) return true;
  // mlx5 counts the packets that arrive before the interface is brought up.
  if (has_any_word(key, kAboveLinkWords) || key.ends_with("if_down_packets")) return false;
  // be2net counts frames that are too long, and has another counter for those that are damaged.
  if (key == "jabber_events") return false;
  return !std::ranges::all_of(parts_of(key, "_"), is_routine_word);
}

}  // namespace ringfault::readers
