#include "ringfault/link/readers/error_words.hpp"

#include <algorithm>

#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {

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
      "ber fault faults illegal bad replay replays downed flap flaps fragments undersize runt "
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

bool is_above_link(std::string_view name) {
  return has_any_word(
      words_in(name),
      "csum checksum tcp udp ip l4 cqe wqe compl dma xdp xsk tls ipsec psp alloc buf buff page pci "
      "fifo over storm relay constraint access mr protection timeout seq nak range jabber jabbers");
}

}  // namespace ringfault::readers
